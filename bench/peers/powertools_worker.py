"""A batch handler with partial failures and an inbox, as Powertools' guide builds one."""

import logic
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.idempotency import (
    DynamoDBPersistenceLayer,
    IdempotencyConfig,
    idempotent_function,
)

processor = BatchProcessor(EventType.SQS)
config = IdempotencyConfig(event_key_jmespath="messageId", expires_after_seconds=14 * 86400)


@idempotent_function(
    data_keyword_argument="record", config=config, persistence_store=DynamoDBPersistenceLayer("inbox")
)
def work(record):
    return logic.work(record.json_body)


def handler(event, context):
    config.register_lambda_context(context)
    return process_partial_response(event, work, processor, context)
