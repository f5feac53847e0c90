"""The block that calls the service's own Python."""

DEFINITIONS = {
    ("block", "python"): "python",
}
