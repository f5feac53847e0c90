import json
import os

import boto3
import logic
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver

app = APIGatewayHttpResolver()
sqs = boto3.client("sqs")


def send(queue, message):
    sqs.send_message(QueueUrl=os.environ["QUEUE_PREFIX"] + queue, MessageBody=json.dumps(message))


@app.post("/orders")
def order():
    status, body = logic.order(app.current_event.json_body, send)
    return body, status


handler = app.resolve
