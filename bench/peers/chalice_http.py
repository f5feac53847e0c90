import logic
from chalice import Chalice, Response

app = Chalice(app_name="peer")


@app.route("/quotes/{sku}", methods=["POST"])
def quote(sku):
    status, body = logic.quote(sku, app.current_request.json_body)
    return Response(body, status_code=status)
