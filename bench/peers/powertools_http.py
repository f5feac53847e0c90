import logic
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver

app = APIGatewayHttpResolver()


@app.post("/quotes/<sku>")
def quote(sku):
    status, body = logic.quote(sku, app.current_event.json_body)
    return body, status


handler = app.resolve
