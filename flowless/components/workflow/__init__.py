"""The blocks that make a run wait, and the steps of a workflow that lasts for days."""

DEFINITIONS = {
    ("block", "delay"): "delay",
    ("block", "retry"): "retry",
    ("block", "signal"): "signal",
    ("block", "signal-link"): "signal_link",
    ("block", "step"): "step",
    ("block", "throttle"): "throttle",
    ("block", "wait-for"): "wait_for",
    ("source", "signal-links"): "link_source",
}
