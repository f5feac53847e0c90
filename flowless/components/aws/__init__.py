"""Calls to AWS services."""

DEFINITIONS = {
    ("block", "aws-call"): "aws_call",
    ("block", "dynamodb-write"): "dynamodb_write",
}
