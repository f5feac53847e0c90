"""The same worker as an expert would write it: a thread for each message, and Powertools' idempotency."""

from concurrent.futures import ThreadPoolExecutor

from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from powertools_api_worker import config, work

pool = ThreadPoolExecutor(10)


def handler(event, context):
    config.register_lambda_context(context)
    runs = {record["messageId"]: pool.submit(work, record=SQSRecord(record)) for record in event["Records"]}
    return {"batchItemFailures": [{"itemIdentifier": id} for id, run in runs.items() if run.exception()]}
