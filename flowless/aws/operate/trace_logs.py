"""Finds a past request's runs, in the line that each one logged."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence

from flowless.aws.deployed import DeployedStack
from flowless.aws.operate.log_search import ID_LENGTH, Line, search, term_for
from flowless.aws.operate.run_trees import TracedRun, requests_in
from flowless.language.problems import UserError
from flowless.runtime.metrics import RUN_MARK, VERSION

_ALL_RUNS = f'"{RUN_MARK}"'
_LONGEST_PATTERN = 1024
_MOST_SEARCHES = 12
"""Past this, as in a wide fan-out or a long chain, reading every run's line once is quicker."""


class LogTracer:
    """The first stack is the user's own. Another that cannot be read is reported to `say`, and left out."""

    def __init__(self, stacks: Sequence[DeployedStack], since: float, say: Callable[[str], None]) -> None:
        self._stacks = list(stacks)
        self._since = since
        self._say = say

    def latest(self) -> str:
        """The pid of the service's newest run, or nothing."""
        own, window = self._stacks[0], 60.0
        while True:
            since = max(time.time() - window, self._since)
            runs = _runs_in(search(own, own.log_groups, _ALL_RUNS, since))
            if newest := max(runs, key=lambda run: run.started, default=None):
                return newest.pid
            if since == self._since:
                return ""
            window *= 10

    def requests(self, id: str) -> list[list[TracedRun]]:
        """Those with a run that has this correlation id, event id, pid or Lambda request id."""
        id = id[:ID_LENGTH]
        found = {run.pid: run for run in self._runs(term_for(id) or _ALL_RUNS) if id in run.ids}
        asked: set[str] = set()
        searches = 0
        while ties := {tie for run in found.values() for tie in run.ties} - asked:
            asked |= ties
            patterns = list(_patterns(ties))
            searches += len(patterns)
            if searches > _MOST_SEARCHES:
                found |= {run.pid: run for run in self._runs(_ALL_RUNS)}
                break
            for pattern in patterns:
                found |= {run.pid: run for run in self._runs(pattern) if run.ties & ties}
        return [request for request in requests_in(found.values()) if any(id in run.ids for run in request)]

    def _runs(self, pattern: str) -> Iterator[TracedRun]:
        for stack in list(self._stacks):
            try:
                with stack.account.explained():
                    yield from _runs_in(search(stack, stack.log_groups, pattern, self._since))
            except UserError as error:
                if stack is self._stacks[0]:
                    raise
                self._stacks.remove(stack)
                self._say(
                    f"cannot read {stack.description['service']} in account {stack.account.id}: {error}"
                )


def _patterns(ties: set[str]) -> Iterator[str]:
    tests: list[str] = []
    # An outside producer can choose an event id. Its run is found by its pid all the same.
    for tie in sorted(tie for tie in ties if re.fullmatch(r"[\w-]{1,128}", tie, re.ASCII)):
        keys = ("pid", "parent_pid") if re.fullmatch(r"\w{8}(-\w{4}){3}-\w{12}", tie) else ("event_id",)
        more = [f'$.{key} = "{tie}"' for key in keys]
        if len(_any_of(tests + more)) > _LONGEST_PATTERN:
            yield _any_of(tests)
            tests = []
        tests += more
    if tests:
        yield _any_of(tests)


def _any_of(tests: list[str]) -> str:
    return f"{{ $.{RUN_MARK} > 0 && ({' || '.join(tests)}) }}"


def _runs_in(lines: Iterator[Line]) -> Iterator[TracedRun]:
    for line in lines:
        if not line.is_run:
            continue
        record = line.record
        if record[RUN_MARK] != VERSION:
            raise UserError(
                "a newer flowless wrote these logs; upgrade with `pip install --upgrade flowless`"
            )
        texts = ("service", "flow", "outcome", "event_id", "correlation_id", "error")
        parent = ("parent_pid", "parent_flow", "parent_node")
        yield TracedRun(
            record["pid"],
            started=(record["_aws"]["Timestamp"] - record["Duration"]) / 1000,
            duration_ms=record["Duration"],
            request_id=record["function_request_id"],
            attempt=record.get("attempt"),
            **{key: record.get(key, "") for key in (*texts, *parent)},
        )
