"""Serving HTTP: the source, its connector, and the checks of a request."""

DEFINITIONS = {
    ("block", "jwt-validate"): "jwt_validate",
    ("block", "verify-webhook"): "verify_webhook",
    ("connector", "http"): "connector",
    ("source", "http"): "source",
}
