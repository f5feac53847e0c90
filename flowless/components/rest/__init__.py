"""Calling HTTP APIs."""

DEFINITIONS = {
    ("block", "rest"): "rest",
    ("block", "rest-dynamic"): "rest_dynamic",
    ("connector", "http-client"): "connector",
}
