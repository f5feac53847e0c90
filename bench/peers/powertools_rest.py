import os

import logic
import urllib3
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver

app = APIGatewayHttpResolver()
http = urllib3.PoolManager(timeout=10)


@app.get("/products/<sku>")
def lookup(sku):
    response = http.request("GET", os.environ["CATALOG_URL"] + "/products", fields={"sku": sku})
    return logic.summary(response.json())


handler = app.resolve
