import csv
import io
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import boto3
import urllib3
from chalice import BadRequestError, Chalice

app = Chalice(app_name="peer")
http, pool = urllib3.PoolManager(timeout=10, maxsize=10), ThreadPoolExecutor(10)
sqs, table = boto3.client("sqs"), boto3.resource("dynamodb").Table("stock")


def items():
    return app.current_request.json_body["items"]


@app.route("/totals", methods=["POST"])
def totals():
    if not all(item["count"] > 0 and item["sku"].startswith("A") for item in items()):
        raise BadRequestError
    dear = [item["sku"] for item in items() if item["price"] > 50]
    return {"count": sum(item["count"] for item in items()), "dear": dear}


@app.route("/loop", methods=["POST"])
def loop():
    return [{"sku": item["sku"], "tier": "gold" if item["price"] > 50 else "plain"} for item in items()]


@app.route("/stamp", methods=["POST"])
def stamp():
    return {"items": items(), "seen": True}


@app.route("/export", methods=["POST"])
def export():
    writer = csv.DictWriter(text := io.StringIO(), items()[0])
    writer.writeheader()
    writer.writerows(items())
    return {"csv": text.getvalue()}


@app.route("/lookups", methods=["POST"])
def lookups():
    def stock(item):
        url = os.environ["CATALOG_URL"] + "/products"
        return http.request("GET", url, fields={"sku": item["sku"]}).json()["stock"]

    return list(pool.map(stock, items()))


@app.route("/store", methods=["POST"])
def store():
    found = json.loads(app.current_request.raw_body, parse_float=Decimal)["items"]
    with table.batch_writer(overwrite_by_pkeys=["sku"]) as batch:
        for item in found:
            batch.put_item(item)
    return len(found)


@app.route("/scatter", methods=["POST"])
def scatter():
    for batch in itertools.batched(items(), 10):
        entries = [{"Id": str(number), "MessageBody": json.dumps(item)} for number, item in enumerate(batch)]
        if sqs.send_message_batch(QueueUrl=os.environ["QUEUE_PREFIX"] + "items", Entries=entries).get(
            "Failed"
        ):
            raise RuntimeError("not all were sent")
    return len(items())
