"""A worker that calls an API for each message, with Powertools' batch and idempotency utilities."""

import os

import logic
import urllib3
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)

http = urllib3.PoolManager(maxsize=10)
processor = BatchProcessor(EventType.SQS)
config = IdempotencyConfig(event_key_jmespath="messageId", expires_after_seconds=14 * 86400)


@idempotent_function(
    data_keyword_argument="record", config=config, persistence_store=DynamoDBPersistenceLayer("inbox")
)
def work(record):
    url = f"{os.environ['CATALOG_URL']}/products"
    response = http.request("GET", url, fields={"sku": record.json_body["sku"]}, timeout=30)
    if response.status >= 400:
        raise RuntimeError(f"the catalog answered {response.status}")
    return logic.summary(response.json())


def handler(event, context):
    config.register_lambda_context(context)
    return process_partial_response(event, work, processor, context)
