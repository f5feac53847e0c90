"""Follows a stack's events until CloudFormation is done with it."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from flowless.aws.account import Account
from flowless.aws.deploy.labels import Label

Say = Callable[[str], None]

_DONE = {"CREATE_COMPLETE": "created", "UPDATE_COMPLETE": "updated", "DELETE_COMPLETE": "deleted"}
_STARTS = {"CREATE_IN_PROGRESS", "DELETE_IN_PROGRESS", "UPDATE_IN_PROGRESS", "UPDATE_ROLLBACK_IN_PROGRESS"}
_CANCELLED = re.compile(r"Resource \w+ cancelled")
_NOISE = re.compile(
    r'^Resource handler returned message: "|"? \(RequestToken: .*| \(Service: \w+.*', re.DOTALL
)
_SHORTEST_SECRET = 4


def pauses() -> Iterator[None]:
    """Paces a loop that polls: quickly at first, and then within CloudFormation's rate limits."""
    pause = 0.05
    while True:
        yield
        time.sleep(pause)
        pause = min(pause * 1.5, 3)


def without_secrets(reason: str, secrets: Iterable[str]) -> str:
    # Lambda quotes the whole environment when it finds it too large.
    reason = re.sub(r"(?s)\s*String measured:.*", "", reason)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            reason = reason.replace(secret, "***")
    return _NOISE.sub("", reason)


@dataclass
class Progress:
    """Make it before starting an operation, so that it can tell that operation's events from older ones."""

    account: Account
    stack_id: str
    say: Say
    labels: Mapping[str, Label] = field(default_factory=dict)
    secrets: Iterable[str] = ()
    failures: dict[str, str] = field(default_factory=dict)
    """Reasons by logical id, the cause first."""
    unrestored: list[str] = field(default_factory=list)
    """The resources that a rollback could not restore."""
    status: str = ""

    def __post_init__(self) -> None:
        self._newest = next(self._events(), None)

    def join(self) -> str:
        """Wait for an operation that had already begun. Gives the stack's status."""
        if self._newest and self._is_stack(self._newest):
            self.status = self._newest["ResourceStatus"]
        return self.wait()

    def wait(self, or_until: str = "") -> str:
        for _ in pauses():
            seen = self._newest and self._newest["EventId"]
            for event in reversed(list(takewhile(lambda e: e["EventId"] != seen, self._events()))):  # noqa: B023
                self._newest = event
                self._record_event(event)
            if self.status and (self.status == or_until or not self.status.endswith("_IN_PROGRESS")):
                break
        return self.status

    def review(self) -> None:
        """Read the failures of the last operation, which began before this was made."""
        for event in self._events():
            status, reason = event["ResourceStatus"], event.get("ResourceStatusReason", "")
            if self._is_stack(event) and status in _STARTS:
                break
            if status.endswith("_FAILED") and not self._is_stack(event) and not _CANCELLED.search(reason):
                self.failures[event["LogicalResourceId"]] = without_secrets(reason, self.secrets)
        self.unrestored = list(self.failures)

    def explain(self) -> str:
        """The failures, one a line."""
        return "".join(f"\n  {self.labels.get(id, id)}: {reason}" for id, reason in self.failures.items())

    def _events(self) -> Iterator[dict[str, Any]]:
        events = self.account.pages(
            "cloudformation", "describe_stack_events", "StackEvents", StackName=self.stack_id
        )
        # Neither is promised, as for an event that tells only of a hook.
        return (event for event in events if "ResourceStatus" in event and "LogicalResourceId" in event)

    def _is_stack(self, event: dict[str, Any]) -> bool:
        is_a_stack = event.get("ResourceType") == "AWS::CloudFormation::Stack"
        return is_a_stack and event["LogicalResourceId"] == event["StackName"]

    def _record_event(self, event: dict[str, Any]) -> None:
        status, logical_id = event["ResourceStatus"], event["LogicalResourceId"]
        reason = without_secrets(event.get("ResourceStatusReason", ""), self.secrets)
        if self._is_stack(event):
            self.status = status
            if status.endswith("ROLLBACK_IN_PROGRESS"):
                self.say("rolling back")
            if reason and not self.failures and re.search("FAILED|ROLLBACK_IN", status):
                self.failures[logical_id] = reason
        elif status.endswith("_FAILED"):
            if not _CANCELLED.search(reason):
                self.failures.setdefault(logical_id, reason)
                if self.status == "UPDATE_ROLLBACK_IN_PROGRESS":
                    self.unrestored.append(logical_id)
                self.say(f"  failed  {self.labels.get(logical_id, logical_id)}")
        elif status in _DONE and logical_id in self.labels and self.labels[logical_id].is_main:
            self.say(f"  {_DONE[status]} {self.labels[logical_id]}")
