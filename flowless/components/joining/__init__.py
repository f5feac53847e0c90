"""The blocks that split a message into many, and join many into one."""

DEFINITIONS = {
    ("block", "aggregate"): "aggregate",
    ("block", "barrier"): "barrier",
    ("block", "split"): "split",
}
