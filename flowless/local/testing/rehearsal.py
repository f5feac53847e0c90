"""Makes a case of a recorded run, by playing it until it goes the way that the run went.

`debug.saving` runs this module as a program. It reads a script, and prints the suite or a `problem`.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from flowless.compiler.compile import compile_service
from flowless.compiler.service import Function
from flowless.compiler.tree import Block
from flowless.language.problems import Problems, UserError
from flowless.local.debug.addresses import address_of
from flowless.local.debug.recorder import FAILED, WAITS, Pass, Recorder
from flowless.local.testing.checks import Failure
from flowless.local.testing.differences import same
from flowless.local.testing.drafting import agreed_check, mock_of
from flowless.local.testing.plan import PlannedCase
from flowless.local.testing.reader import read_suite
from flowless.local.testing.trial import Trial
from flowless.local.testing.writing import suite_text
from flowless.runtime.direct import outcome_of
from flowless.runtime.run import Run
from flowless.runtime.values import dumps, from_json

if TYPE_CHECKING:
    from flowless.local.gateway import Response
    from flowless.local.host import LocalHost

Json = dict[str, Any]

_NOT_CALLED = {"default": {"error": "the saved run did not make this call"}}
_MOST_RECORDS = 10


class _Replay(Trial):
    """A trial that keeps what happened in it."""

    response: Response | None = None

    def __init__(self, planned: PlannedCase) -> None:
        super().__init__(planned, [], None)
        self._recorder = Recorder()
        previous_on_run = self._world.on_run
        self._world.on_run = lambda run: (previous_on_run(run), self._recorder.begin(run))
        with self:
            self.failures: list[Failure] = self.play()
            self.happened = self._observations()
        self.runs: list[Run] = list(self._recorder.recordings)
        self.passes: dict[str, list[Pass]] = defaultdict(list)
        for recording in self._recorder.recordings.values():
            for each in recording.passes:
                self.passes[f"{each.node.flow}:{each.node.id}"].append(each)

    def _make_host(self, function: Function) -> LocalHost:
        host = super()._make_host(function)
        self._recorder.attach(host)
        return host

    def _enter(self, action: Any, function: Function) -> Response | None:
        self.response = super()._enter(action, function)
        return self.response


class _Rehearsal:
    def __init__(self, script: Json, folder: Path) -> None:
        self._script = script
        self._file = folder / "saved_test.yaml"
        self._service = compile_service(script["config"], script["stage"], "run", script["env"])
        flows = self._service.flows.values()
        self._blocks = {f"{flow.name}:{block.id}": block for flow in flows for block in flow.walk()}
        self._passes: list[Json] = [each for each in script["passes"] if each["ending"] != WAITS]
        self._calling = {each["block"] for each in script["passes"] if each["hasCalls"]}
        self._ran = script["counts"].keys()
        if self._ran - self._blocks.keys():
            raise UserError("the flow has changed since this run; run it again, and save that run")

    def suite(self) -> Json:
        *others, last = self._script["entries"]
        for entry in others:
            try:
                return self._suite_from(entry)
            except UserError:
                # Its source may want a token or a signature, which a suite must not hold.
                continue
        return self._suite_from(last)

    def _suite_from(self, entry: Json) -> Json:
        script = self._script
        env = {"env": script["caseEnv"]} if script["caseEnv"] else {}
        case = {"name": script["name"], "now": script["now"], **env, **entry}
        if script["stillWaits"]:
            case["within"] = "0s"
        outside = {id for id, block in self._blocks.items() if block.definition.network}
        mocked = (outside | set(script["mocked"])) & self._ran
        while True:
            # A replay that strays must not call anything.
            replay = self._play({**case, "mocks": self._mocks(mocked | outside)})
            if not replay.runs:
                raise UserError(f"the flow did not run in the case: {replay.failures[0].summary}")
            if (diverged := self._first_to_diverge(replay, mocked)) is None:
                break
            mocked.add(diverged)
        mocks = self._mocks(mocked)
        case |= ({"mocks": mocks} if mocks else {}) | self._checks(replay)
        if failures := self._play(case).failures:
            raise UserError(
                f"the case does not pass twice running, so it was not saved: {failures[0].summary}"
            )
        return {"text": suite_text(script["flow"], case), "mocked": list(mocks)}

    def _play(self, case: Json) -> _Replay:
        self._file.write_text(suite_text(self._script["flow"], case), encoding="utf-8")
        problems = Problems()
        suite = read_suite(self._file, Path(self._script["config"]), problems)
        if problems.count:
            raise UserError(f"a suite cannot hold this run: {problems.all[0].message}")
        return _Replay(PlannedCase(suite, suite.cases[0], [self._service]))

    def _address(self, id: str) -> str:
        block = self._blocks[id]
        return address_of(id.removesuffix(f":{block.id}"), block)

    def _inside(self, id: str, calls: bool = True) -> set[str]:
        def within(block: Block) -> Iterator[Block]:
            yield from (each for chain in block.chains for each in chain.walk())
            for caller in (block, *(each for chain in block.chains for each in chain.walk())):
                for each in self._service.flows[caller.calls].walk() if calls and caller.calls else ():
                    yield from (each, *within(each))

        inner = set(within(self._blocks[id]))
        return {other for other, block in self._blocks.items() if block in inner}

    def _mocks(self, ids: set[str]) -> Json:
        mocks, ids = {}, ids.difference(*(self._inside(id, calls=False) for id in ids))
        for id in filter(ids.__contains__, self._blocks):
            passes, address = [each for each in self._passes if each["block"] == id], self._address(id)
            kept = sum(each["block"] == id for each in self._script["passes"])
            if kept < self._script["counts"].get(id, 0) or not all(each["isWhole"] for each in passes):
                raise UserError(
                    f'the answers of "{address}" were too many or too large to keep; try a smaller run'
                )
            mocks[address] = mock_of(passes) if passes else _NOT_CALLED
        return mocks

    def _first_to_diverge(self, replay: _Replay, mocked: set[str]) -> str | None:
        """The block to mock next, or None if the replay went as the run did. Raises UserError."""
        hidden = mocked.union(*map(self._inside, mocked))
        unexpected = set() if self._script["stillWaits"] else replay.passes.keys() - self._ran
        unmatched = {id: list(passes) for id, passes in replay.passes.items()}
        for recorded in self._passes:
            if (id := recorded["block"]) in hidden:
                continue
            has_calls, candidates = id in self._calling, unmatched.get(id, [])
            match = next((each for each in candidates if _agree(recorded, each, has_calls)), None)
            inside = self._inside(id) if unexpected or not match else set()
            if match and not inside & unexpected:
                candidates.remove(match)
            # Its result came from stored state, another flow or a credential, none of which the case has.
            elif id in replay.passes and (has_calls or (recorded["isMasked"] and not inside & self._ran)):
                return str(id)
            else:
                raise UserError(
                    f'in a case, the run goes another way at or before "{self._address(id)}", so it was not '
                    "saved; it depends on a masked value, on chance, or on code that has changed since"
                )
        return None

    def _checks(self, replay: _Replay) -> Json:
        """They hold what the run and its replay agree on, which leaves out ids, times and secrets."""
        (first, last), error = self._script["outputs"], self._script["error"]
        own = [run for run in replay.runs if run.invocation.host.flow.name == self._script["flow"]]
        expect = agreed_check(outcome_of(own[0]), first if own[1:] else last, error, replay.response)
        checks: Json = {"expect": expect} if expect else {}
        if own[1:]:
            ending = agreed_check(outcome_of(own[-1]), last, error)
            record = ending if ending.keys() & {"error", "dropped"} else {"output": ending}
            records: Json = {"records": [{}] * (len(own) - 1) + [record]} if len(own) <= _MOST_RECORDS else {}
            checks["runs"] = {self._script["flow"]: {"count": len(own), **records}}
        for key, series in (
            ("dispatched", replay.happened.dispatched),
            ("deadLetters", replay.happened.dead_letters),
        ):
            if series:
                checks[key] = {name: {"count": len(seen)} for name, seen in series.items()}
        return checks


def _agree(recorded: Json, played: Pass, has_calls: bool) -> bool:
    if recorded["ending"] != played.ending:
        return False
    if not has_calls or played.ending == FAILED or not played.after:
        return True
    body, _, vars = played.after
    has_vars = all(name in vars and same(value, vars[name]) for name, value in recorded["vars"].items())
    return has_vars and ("body" not in recorded or same(recorded["body"], body))


def main() -> None:
    script = from_json(sys.stdin.read(), 1000)
    with redirect_stdout(sys.stderr), TemporaryDirectory() as folder:
        try:
            answer = _Rehearsal(script, Path(folder)).suite()
        except UserError as error:
            answer = {"problem": str(error)}
    print(f"\n{dumps(answer)}")


if __name__ == "__main__":
    main()
