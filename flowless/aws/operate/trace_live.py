"""Follows requests as they happen, on the events topics."""

from __future__ import annotations

import json
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from flowless.aws.account import at_once
from flowless.aws.deployed import DeployedStack
from flowless.aws.operate.run_trees import TracedRun, requests_in
from flowless.aws.operate.taps import Tap, sweep
from flowless.language.problems import UserError, counted
from flowless.runtime.events.audience import NOTICED_WITHIN
from flowless.runtime.metrics import ID_LENGTH

_QUIET = 2.0
"""Seconds without news after which a request is shown. Later runs show it again, with them."""
_MOST_RUNS = 20_000
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class LiveRuns:
    """Builds runs from process events, which may come in any order, and twice."""

    def __init__(self) -> None:
        self._runs: dict[str, TracedRun] = {}
        self._news: dict[str, float] = {}
        self._due = 0.0

    def take(self, service: str, text: str) -> None:
        # A shared topic can carry anything.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            event = json.loads(text)
            if event["v"] != 1 or event["kind"] not in ("proc.start", "proc.finish"):
                return
            detail, pid = event["detail"], str(event["pid"])
            run = self._runs.setdefault(pid, TracedRun(pid, service))
            if event["kind"] == "proc.finish":
                run.outcome, run.error = str(detail["outcome"]), str(detail.get("error", ""))
                run.duration_ms = int(detail["durationMs"])
                run.started = run.started or (event["ts"] - run.duration_ms) / 1000
            else:
                run.started, run.flow = event["ts"] / 1000, str(detail["flow"])
                run.event_id, run.correlation_id, run.request_id = (
                    str(detail.get(key, "")) for key in ("eventID", "correlationID", "requestID")
                )
                run.parent_pid, run.parent_flow, run.parent_node = (
                    str(detail.get(key, "")) for key in ("parentPid", "parentFlow", "parentNode")
                )
            self._news[pid] = time.monotonic()

    def settled(self, quiet: float) -> Iterator[list[TracedRun]]:
        """The requests that have changed, and have had no news for `quiet` seconds."""
        now = time.monotonic()
        if not self._news or (quiet and now < self._due):
            return
        self._due = now + quiet / 4
        for request in requests_in(self._runs.values()):
            news = [self._news[run.pid] for run in request if run.pid in self._news]
            # One that never falls quiet is shown now and then all the same.
            if news and (max(news) <= now - quiet or min(news) <= now - 10 * quiet):
                for run in request:
                    self._news.pop(run.pid, None)
                yield request
        for pid in list(self._runs)[:-_MOST_RUNS]:
            del self._runs[pid]
            self._news.pop(pid, None)


def watch(
    stacks: Sequence[DeployedStack],
    id: str,
    seconds: float | None,
    show: Callable[[list[TracedRun]], None],
    say: Callable[[str], None],
) -> None:
    """Until the seconds are over, or a signal ends the process. The first stack is the user's own."""
    runs = LiveRuns()

    def report(quiet: float) -> None:
        for request in runs.settled(quiet):
            if not id or any(id[:ID_LENGTH] in run.ids for run in request):
                show(request)

    def listen(seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            for received in at_once(_receive, taps):
                for service, text in received:
                    runs.take(service, text)
            report(_QUIET)

    with _handling(lambda number, _: _exit(number)), ExitStack() as cleanup:
        cleanup.callback(report, 0)
        taps = _open_taps(stacks, cleanup, say)
        say(f"subscribed; running functions take up to {NOTICED_WITHIN} seconds to notice")
        listen(NOTICED_WITHIN)
        say("listening; press Ctrl-C to stop")
        listen(seconds or float("inf"))


def _receive(tap: Tap) -> list[tuple[str, str]]:
    """For a second, which is how long a quiet tap keeps the others waiting."""
    received: list[tuple[str, str]] = []
    until = time.monotonic() + 1
    with tap.account.explained():
        while time.monotonic() < until:
            received += tap.receive()
    return received


def _open_taps(stacks: Sequence[DeployedStack], cleanup: ExitStack, say: Callable[[str], None]) -> list[Tap]:
    taps = []
    for stack in stacks:
        account, service = stack.account, stack.description["service"]
        try:
            if not (topics := _topics_of(stack)):
                raise UserError(f"{service} has its process events off; trace a past request from the logs")
            with account.explained():
                if swept := sweep(account):
                    say(f"removed {counted(swept, 'temporary queue')} that a killed trace left")
                for topic in topics:
                    tap = Tap(account, topic, [service])
                    cleanup.callback(_close, tap, say)
                    tap.open()
                    taps.append(tap)
        except UserError as error:
            if stack is stacks[0]:
                raise
            say(f"cannot read {service} in account {account.id}: {error}")
        else:
            if silent := [flow for flow, it in stack.description["flows"].items() if it["events"] == "off"]:
                say(f"these flows of {service} send no events: {', '.join(silent)}")
    return taps


def _topics_of(stack: DeployedStack) -> set[str]:
    topics = set()
    for flow in stack.description["flows"].values():
        variables = stack.template["Resources"][flow["logicalId"]]["Properties"]["Environment"]["Variables"]
        if topic := variables.get("FLOWLESS_EVENTS_TOPIC"):
            if isinstance(topic, dict):
                topic = stack.physical_ids.get(topic.get("Ref", ""), stack.outputs["EventsTopicArn"])
            topics.add(topic)
    return topics


def _close(tap: Tap, say: Callable[[str], None]) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    try:
        with _handling(signal.SIG_IGN), tap.account.explained():
            tap.close()
    except UserError as error:
        say(f"warning: a temporary queue may be left, which a later `trace --live` removes: {error}")


def _exit(number: int) -> None:
    raise SystemExit(128 + number)


@contextmanager
def _handling(handler: Callable[[int, object], None] | int) -> Iterator[None]:
    former = [signal.signal(stop, handler) for stop in _STOPS]
    try:
        yield
    finally:
        for stop, earlier in zip(_STOPS, former, strict=True):
            signal.signal(stop, earlier)
