"""The blocks that make a run wait: for another attempt, or for its turn."""

DEFINITIONS = {
    ("block", "retry"): "retry",
    ("block", "throttle"): "throttle",
}
