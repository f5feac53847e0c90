"""EventBridge buses and SNS topics outside the service: subscribing to them, and publishing to them."""

DEFINITIONS = {
    ("block", "eventbridge-publish"): "eventbridge_publish",
    ("block", "sns-publish"): "sns_publish",
    ("source", "eventbridge"): "eventbridge_source",
    ("source", "sns"): "sns_source",
}
