"""Calls to AWS services."""

DEFINITIONS = {
    ("block", "aws-call"): "aws_call",
    ("block", "dynamodb-write"): "dynamodb_write",
}
EXPORTS = ("dynamodb_write.to_attribute",)
