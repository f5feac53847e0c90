"""The source that runs a flow on a schedule."""

DEFINITIONS = {
    ("source", "cron"): "source",
}
