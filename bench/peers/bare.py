"""The floor: each case's logic, with no framework and no call to anything."""

import json

import logic

_PRODUCT = '{"sku": "A7", "name": "Anvil", "price": 12.5, "stock": 40, "tags": ["iron", "heavy"]}'


def handling(send, fetch, once):
    def handler(event, context):
        if "Records" in event:
            for record in event["Records"]:
                once(record, lambda record: logic.work(json.loads(record["body"])))
            return {"batchItemFailures": []}
        if event["rawPath"].startswith("/quotes"):
            status, body = logic.quote(event["pathParameters"]["sku"], json.loads(event["body"]))
        elif event["rawPath"].startswith("/orders"):
            status, body = logic.order(json.loads(event["body"]), send)
        else:
            status, body = 200, logic.summary(json.loads(fetch(event["pathParameters"]["sku"])))
        headers = {"content-type": "application/json"}
        return {"statusCode": status, "headers": headers, "body": json.dumps(body)}

    return handler


handler = handling(lambda queue, message: None, lambda sku: _PRODUCT, lambda record, work: work(record))
