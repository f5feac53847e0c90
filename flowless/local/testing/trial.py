"""Plays one case: its own queues, state, files, connectors and clock, and its steps in turn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from flowless.compiler.service import Function
from flowless.language.problems import Position, UserError, counted
from flowless.local.clock import SkippingClock
from flowless.local.debug.probes import Probes
from flowless.local.debug.reading import Input
from flowless.local.host import LocalHost
from flowless.local.json_copy import with_sorted_data
from flowless.local.testing.checks import Failure, Seen, SeriesCheck, listing
from flowless.local.testing.coverage import Coverage
from flowless.local.testing.network import NetworkGuard
from flowless.local.testing.plan import PlannedCase
from flowless.local.testing.responses import response_failures
from flowless.local.testing.suite import Operation, Queued, Request, Step, Tallies, Tick
from flowless.local.world import World
from flowless.runtime import direct
from flowless.runtime.direct import outcome_of
from flowless.runtime.errors import FlowError
from flowless.runtime.run import Run
from flowless.runtime.ticks import single_tick

if TYPE_CHECKING:
    from flowless.local.gateway import Response

Series = dict[str, list[Seen]]


@dataclass
class _Observations:
    """By address, flow, subject and queue."""

    spies: Series = field(default_factory=dict)
    runs: Series = field(default_factory=dict)
    dispatched: Series = field(default_factory=dict)
    dead_letters: Series = field(default_factory=dict)

    def since(self, earlier: _Observations) -> _Observations:
        def rest(now: Series, then: Series) -> Series:
            return {name: seen[len(then.get(name, ())) :] for name, seen in now.items()}

        return _Observations(*map(rest, vars(self).values(), vars(earlier).values()))


class _CaseHost(LocalHost):
    overlaps = False

    def __init__(self, function: Function, world: World, env: Mapping[str, str], scratch: str) -> None:
        self.scratch = scratch
        """Connectors that find this leave the project's files as they are, and may write here instead."""
        super().__init__(function, world, env)


class Trial:
    def __init__(self, planned: PlannedCase, logs: list[str], coverage: Coverage | None) -> None:
        self._planned = planned
        self._case = case = planned.case
        self._coverage = coverage
        self._probes = Probes(planned.services, case.mocks, case.spies)
        self._guard = NetworkGuard(case.network)
        self._clock = SkippingClock(case.now, frozen=case.now is not None)
        self._runs: list[tuple[Run, dict[str, Any]]] = []
        """Each with its message as it came in."""
        self._last_ticks: dict[Function, int] = {}
        self.envelope: dict[str, Any] | None = None
        self._scratch = TemporaryDirectory(prefix="flowless-case-")
        self._world = world = World(planned.services, self._clock)
        world.deliver = case.deliver
        world.event_level = "off"
        world.write_log = logs.append
        world.make_host = self._make_host
        world.on_run = lambda run: self._runs.append((run, run.message.to_dict()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._scratch:
            self._world.close()

    @property
    def held_messages(self) -> bool:
        return not self._case.deliver and bool(self._world.sent)

    def play(self) -> list[Failure]:
        """Ends at the first step that fails, since the later ones build on it."""
        case = self._case
        so_far = _Observations()
        for number, step in enumerate(case.steps, 1):
            with self._guard:
                failures = self._play_step(step)
            if self._guard.refusals:
                # Whatever else went wrong may follow from this.
                return [Failure(step.at, text) for text in dict.fromkeys(self._guard.refusals)]
            earlier, so_far = so_far, self._observations()
            happened = so_far.since(earlier)
            failures += self._tally(step.tallies, happened, step.at)
            # A consumer that gives up must not pass unseen.
            stated = step.tallies.dead_letters is not None or case.tallies.dead_letters is not None
            meant_to_fail = isinstance(step.action, Queued | Tick | Operation) and step.expect.outcome.error
            if not stated and not meant_to_fail:
                unseen = _unforeseen(happened.dead_letters, (step.tallies, case.tallies))
                failures += _unlisted("deadLetters", "dead letter", {}, unseen, step.at)
            if failures and len(case.steps) > 1:
                return [failure.about(f"step {number} {step.name}".strip()) for failure in failures]
            if failures:
                return failures
        return list(self._tally(case.tallies, so_far, case.at))

    def _make_host(self, function: Function) -> LocalHost:
        host = _CaseHost(function, self._world, self._case.env, self._scratch.name)
        self._guard.attach(host)
        if self._coverage:
            self._coverage.watch_blocks(host)
        self._probes.attach(host)
        if self._coverage:
            self._coverage.watch_mocks(host)
        return host

    def _play_step(self, step: Step) -> list[Failure]:
        self._wait(step.wait)
        if step.action is None:
            return []
        function = self._planned.function(step.flow.text)
        if isinstance(step.action, Tick):
            self._wait_for_tick(function)
        earlier = len(self._runs)
        response, fault = None, None
        try:
            response = self._enter(step.action, function)
        except FlowError as error:
            fault = error
        except UserError as error:
            if not isinstance(step.action, Operation):
                raise
            return [Failure(step.at, str(error))]
        self._world.settle(step.within)
        runs = [run for run, _ in self._runs[earlier:]]
        # A request that the gateway or the source turned away has no run.
        run = _last_attempt(runs if isinstance(step.action, Queued | Tick | Operation) else runs[:1])
        self.envelope = with_sorted_data(self._probes.envelope(outcome_of(run) if run else {}))
        seen = _seen(run) if run else None
        if response:
            return list(response_failures(step.expect, response, seen, self._clock))
        if fault:
            # A tick that failed, or was rejected: on AWS it is a dead letter.
            seen = {"error": fault.text}
        if (
            isinstance(step.action, Operation)
            and not step.action.is_checked
            and (seen is None or step.action.name == "cancel")
        ):
            return []
        if seen is None:
            return [Failure(step.at, f'flow "{step.flow.text}" did not run')]
        return list(step.expect.outcome.failures(seen, self._clock))

    def _wait(self, seconds: float) -> None:
        """Timers and retries that fall due on the way fire at their own times."""
        until = self._clock.time() + seconds
        if seconds:
            self._world.settle(seconds)
            self._clock.advance(until - self._clock.time())

    def _enter(
        self, action: Input | Request | Queued | Tick | Operation, function: Function
    ) -> Response | None:
        world = self._world
        match action:
            case Input():
                invocation = world.host(function).invocation(self._case.timeout)
                direct.run_request(action.request(), invocation)
            case Queued(input):
                world.send(function, input.body, input.vars)
            case Operation(name, values):
                world.act(name, values, function.service)
            case Tick():
                world.host(function).call(single_tick(self._last_ticks[function]))
            case Request(method, target, headers, body, secret):
                from flowless.local.gateway import Gateway

                gateway = Gateway(world, function.service)
                if secret is not None:
                    headers = [*headers, *gateway.signature(method, target, body, secret, self._clock.time())]
                return gateway.request(method, target, headers, body)
        return None

    def _wait_for_tick(self, function: Function) -> None:
        """Move the clock to the schedule's next time, which may be now."""
        from flowless.local.schedules import firings

        now = self._clock.time()
        at = next(firings(function, now - 1), None)
        if at != now or at == self._last_ticks.get(function):
            at = next(firings(function, now), None)
        if at is None:
            raise UserError(f'the schedule of flow "{function.name}" never fires again')
        self._last_ticks[function] = at
        self._wait(at - now)

    def _observations(self) -> _Observations:
        found = _Observations({text: list(records) for text, records in self._probes.records.items()})
        for run, input in self._runs:
            found.runs.setdefault(run.invocation.host.flow.name, []).append({"input": input, **_seen(run)})
        for sent in self._world.sent:
            if not sent.is_call:
                form = {"body": sent.body, "variables": sent.vars, "correlation_id": sent.correlation_id}
                found.dispatched.setdefault(sent.subject, []).append({"input": form})
        for letter in self._world.dead_letters():
            form = {"body": letter.body, "variables": letter.vars, "correlation_id": letter.correlation_id}
            seen = {"input": form, "error": letter.error, "attempts": letter.attempts}
            found.dead_letters.setdefault(letter.subject, []).append(seen)
        return found

    def _tally(self, tallies: Tallies, happened: _Observations, at: Position) -> Iterator[Failure]:
        for key, checks, series in (
            ("spy", tallies.spies, happened.spies),
            ("runs of", tallies.runs, happened.runs),
            ("dispatched to", tallies.dispatched, happened.dispatched),
            ("dead letters of", tallies.dead_letters, happened.dead_letters),
        ):
            for name, check in (checks or {}).items():
                for failure in check.failures(series.get(name, []), self._clock):
                    yield failure.about(f"{key} {name}")
        if tallies.dispatched is not None:
            yield from _unlisted("dispatched", "message", tallies.dispatched, happened.dispatched, at)
        if tallies.dead_letters is not None:
            yield from _unlisted(
                "deadLetters", "dead letter", tallies.dead_letters, happened.dead_letters, at
            )


def _seen(run: Run) -> Seen:
    outcome = outcome_of(run)
    return {"output": outcome["result"]} if "result" in outcome else outcome


def _last_attempt(runs: Sequence[Run]) -> Run | None:
    return next((run for run in reversed(runs) if run.event_id == runs[0].event_id), None)


def _unforeseen(letters: Series, tallies: Sequence[Tallies]) -> Series:
    """Without those whose error a spy expects, which is how Octo's suites test a one-way call that fails."""
    spies = [spy for each in tallies for spy in each.spies.values()]
    expected = [record.error.text for spy in spies for record in spy.records if record.error]
    return {
        queue: [letter for letter in seen if not any(text in letter["error"] for text in expected)]
        for queue, seen in letters.items()
    }


def _unlisted(
    key: str, noun: str, listed: Mapping[str, SeriesCheck], series: Series, at: Position
) -> Iterator[Failure]:
    for name, seen in series.items():
        if seen and name not in listed:
            yield Failure(
                at, f'{counted(len(seen), noun)} for "{name}", which "{key}" does not list', listing(seen)
            )
