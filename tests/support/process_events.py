import json
import subprocess
import sys

from tests.support.environment import shared


def check_events(events, forbid=()):
    """Assert that events, as dicts or JSON text, keep the contract and hold none of the `forbid` texts.

    The checker is in the optional `shared` folder. Without it the test is skipped, so call this last.
    """
    lines = "\n".join(event if isinstance(event, str) else json.dumps(event) for event in events)
    command = [sys.executable, shared("tools", "check-events"), *(f"--forbid={text}" for text in forbid)]
    done = subprocess.run(command, input=lines, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


def are_whole(events, runs):
    """Whether all events of that many runs have come. A run's last event need not be the last to arrive."""
    lengths = [event["seq"] + 1 for event in events if event["kind"] == "proc.finish"]
    return len(lengths) == runs and sum(lengths) == len(events)
