"""Finds a past request's runs, in the line that each one logged."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from flowless.aws.deployed import DeployedStack
from flowless.aws.operate.log_search import Line, search, term_for
from flowless.aws.operate.run_trees import TracedRun, requests_in
from flowless.aws.stack.functions import policy_holder
from flowless.aws.stack.references import names_in
from flowless.aws.stack.topics import topic_id
from flowless.language.problems import UserError
from flowless.runtime.context import DEAD_LETTERED
from flowless.runtime.engine import STOP
from flowless.runtime.metrics import ID_LENGTH, RUN_MARK, VERSION

_ALL_RUNS = f'"{RUN_MARK}"'
_LONGEST_PATTERN = 1024
_SETTLING = 300
"""Seconds after its run within which a dead letter is written."""
_MOST_SEARCHES = 12
"""Past this, as in a wide fan-out or a long chain, reading every run's line once is quicker."""


class LogTracer:
    """The first stack is the user's own. Another that cannot be read is reported to `say`, and left out."""

    def __init__(self, stacks: Sequence[DeployedStack], since: float, say: Callable[[str], None]) -> None:
        self._stacks = list(stacks)
        self._since = since
        self._say = say

    def latest(self) -> list[list[TracedRun]]:
        """The request of the service's newest run, if there is one."""
        own, window = self._stacks[0], 60.0
        while True:
            since = max(time.time() - window, self._since)
            runs = _runs_in(own, search(own, own.log_groups, _ALL_RUNS, since))
            if newest := max(runs, key=lambda run: run.started, default=None):
                return self._requests_of([newest])
            if since == self._since:
                return []
            window *= 10

    def requests(self, id: str) -> list[list[TracedRun]]:
        """Those with a run that has this correlation id, event id, pid or Lambda request id."""
        id = id[:ID_LENGTH]
        return self._requests_of([run for run in self._runs(term_for(id) or _ALL_RUNS) if id in run.ids])

    def _requests_of(self, firsts: list[TracedRun]) -> list[list[TracedRun]]:
        found = {run.pid: run for run in firsts}
        wanted, searches = set(found), 0
        asked: set[str] = set()
        while ties := {tie for run in found.values() for tie in run.ties} - asked:
            asked |= ties
            patterns = list(_patterns(ties))
            searches += len(patterns)
            if searches > _MOST_SEARCHES:
                found |= {run.pid: run for run in self._runs(_ALL_RUNS)}
                break
            flows = self._flows_near(list(found.values()))
            for pattern in patterns:
                found |= {run.pid: run for run in self._runs(pattern, flows) if run.ties & ties}
        requests = [each for each in requests_in(found.values()) if any(run.pid in wanted for run in each)]
        self._mark_dead_letters([run for request in requests for run in request])
        return requests

    def _mark_dead_letters(self, runs: list[TracedRun]) -> None:
        """A run's own line is written before its message's fate is settled."""
        unhappy = [run for run in runs if run.error or run.outcome == STOP]
        by_pid = {run.pid: run for run in unhappy}
        by_ids = {(run.event_id, run.request_id): run for run in unhappy}
        for stack in self._stacks:
            own = [run for run in unhappy if run.service == stack.description["service"]]
            if not (flows := {run.flow for run in own} & stack.log_groups.keys()):
                continue
            since = min(run.started for run in own)
            until = max(run.started + (run.duration_ms or 0) / 1000 for run in own) + _SETTLING
            for line in search(stack, flows, term_for(DEAD_LETTERED), since - 1, until):
                record = line.record
                ids = record.get("event_id", ""), record.get("function_request_id", "")
                # The line of a tick, or of a file's record, has no pid.
                run = by_pid.get(record["pid"]) if "pid" in record else by_ids.get(ids)
                if run and record.get("message") == DEAD_LETTERED:
                    run.is_dead_lettered, run.error = True, run.error or record.get("error", "")

    def _flows_near(self, runs: list[TracedRun]) -> set[str] | None:
        """Those that can have these runs' parents, siblings and children. None if any flow can."""
        own, *peers = self._stacks
        if peers or any(run.started < own.last_deploy for run in runs):
            return None
        channels = _channels_of(own)
        flows = {flow for run in runs for flow in (run.flow, run.parent_flow)} & channels.keys()
        for _ in ("parents and children", "siblings"):
            used = set().union(*(channels[flow] for flow in flows))
            flows |= {flow for flow in channels if channels[flow] & used}
        return flows

    def _runs(self, pattern: str, flows: Iterable[str] | None = None) -> Iterator[TracedRun]:
        for stack in list(self._stacks):
            try:
                with stack.account.explained():
                    yield from _runs_in(stack, search(stack, flows or stack.log_groups, pattern, self._since))
            except UserError as error:
                if stack is self._stacks[0]:
                    raise
                self._stacks.remove(stack)
                self._say(
                    f"cannot read {stack.description['service']} in account {stack.account.id}: {error}"
                )


def _channels_of(stack: DeployedStack) -> dict[str, set[str]]:
    """The queues and topics that each flow reads or writes, as its role names them."""
    queues = stack.description["queues"].values()
    topics = {
        each["logicalId"]: topic_id(each["subject"]) for each in queues if each["kind"] == "subscription"
    }
    known = {each["logicalId"] for each in queues} | set(topics.values())
    channels = {}
    for flow, about in stack.description["flows"].items():
        named = names_in(policy_holder(stack.template["Resources"], about)) & known
        channels[flow] = named | {topics[name] for name in named if name in topics}
    return channels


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


def _runs_in(stack: DeployedStack, lines: Iterator[Line]) -> Iterator[TracedRun]:
    for line in lines:
        if not line.is_run:
            continue
        record = line.record
        if record[RUN_MARK] > VERSION:
            raise UserError("a newer flowless wrote these logs; read them with that one")
        texts = ("outcome", "event_id", "correlation_id", "error")
        parent = ("parent_pid", "parent_flow", "parent_node")
        # A line is written as its run ends. Only one with metrics has a time of its own.
        ended = record["_aws"]["Timestamp"] / 1000 if "_aws" in record else line.time
        yield TracedRun(
            record["pid"],
            service=stack.description["service"],
            flow=line.flow,
            started=ended - record["Duration"] / 1000,
            duration_ms=record["Duration"],
            request_id=record.get("function_request_id", record["pid"]),
            attempt=record.get("attempt"),
            **{key: record.get(key, "") for key in (*texts, *parent)},
        )
