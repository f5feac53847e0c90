import os

import logic
import urllib3
from chalice import Chalice

app = Chalice(app_name="peer")
http = urllib3.PoolManager(timeout=10)


@app.route("/products/{sku}")
def lookup(sku):
    response = http.request("GET", os.environ["CATALOG_URL"] + "/products", fields={"sku": sku})
    return logic.summary(response.json())
