"""Unix time as text, without the cost of importing `datetime`."""

import time


def utc_text(seconds: float) -> str:
    """RFC 3339, to the second: `2026-01-31T09:30:00Z`."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
