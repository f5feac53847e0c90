import json


def handler(event, context):
    items = json.loads(event["body"])["items"]
    return {"statusCode": 200, "body": json.dumps({"items": items, "count": len(items)})}
