import json
import os

import boto3
import logic
from chalice import Chalice, Response

app = Chalice(app_name="peer")
sqs = boto3.client("sqs")


def send(queue, message):
    sqs.send_message(QueueUrl=os.environ["QUEUE_PREFIX"] + queue, MessageBody=json.dumps(message))


@app.route("/orders", methods=["POST"])
def order():
    status, body = logic.order(app.current_request.json_body, send)
    return Response(body, status_code=status)
