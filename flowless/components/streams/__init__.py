"""Kinesis streams and DynamoDB's streams of changes, as sources."""

DEFINITIONS = {
    ("source", "dynamodb"): "dynamodb_source",
    ("source", "kinesis"): "kinesis_source",
}
