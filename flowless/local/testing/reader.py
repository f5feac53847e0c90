"""Reads a suite file, and reports each mistake where it was written."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import quote, urlencode

from flowless.language.entries import read_entries, read_entry
from flowless.language.nodes import Node
from flowless.language.problems import LoadError, Position, Problems, unknown
from flowless.language.yaml_reader import read_yaml
from flowless.local.debug.mocks import read_mocks
from flowless.local.debug.reading import Input, data_of, members, read_input
from flowless.local.service import DEFAULT_TIMEOUT
from flowless.local.testing.entries import CaseEntry, RequestEntry, SignalEntry, StepEntry, SuiteEntry
from flowless.local.testing.expectations import read_expectation, read_tallies
from flowless.local.testing.suite import Case, Operation, Queued, Request, Step, Suite, Tallies, Tick
from flowless.runtime.values import to_json

_ACTIONS = ("input", "request", "message", "tick", "signal", "cancel")


def read_suite(path: Path, config: Path, problems: Problems) -> Suite:
    """As much of the suite as can be read."""
    suite = Suite(path, config)
    try:
        document = read_yaml(path, problems)
    except LoadError as error:
        problems.extend(error.problems)
        return suite
    if entry := read_entry(SuiteEntry, document, problems):
        _Reader(suite, entry, problems).read()
    return suite


class _Reader:
    def __init__(self, suite: Suite, entry: SuiteEntry, problems: Problems) -> None:
        self._suite = suite
        self._entry = entry
        self._problems = problems
        self._inputs = {
            name: read_input(None if node.value is None else node, problems)
            for name, _, node in members(entry.inputs, problems)
        }
        self._mocks = read_mocks(entry.mocks, problems)
        self._env = self._read_env(entry.env)

    def read(self) -> None:
        suite, problems = self._suite, self._problems
        suite.flow = self._entry.flow
        if self._entry.cases and self._entry.cases.value == []:
            problems.add(self._entry.at("cases"), "a suite needs at least one case")
        names: dict[str, CaseEntry] = {}
        for entry in read_entries(CaseEntry, self._entry.cases, problems):
            if (first := names.setdefault(entry.name, entry)) is not entry:
                problems.add(entry.at("name"), f'case "{entry.name}" is already on line {first.at().line}')
            suite.cases.append(self._case(entry))

    def _case(self, entry: CaseEntry) -> Case:
        file, problems = self._entry, self._problems
        flow = entry.node.get("flow") or file.node.value["flow"]
        if entry.steps:
            for key in filter(entry.node.get, (*_ACTIONS, "wait", "within", "expect")):
                problems.add(
                    entry.node.keys[key], f'this case has "steps", so "{key}" belongs in one of them'
                )
            if entry.steps.value == []:
                problems.add(entry.steps.at, '"steps" is empty')
            steps = [self._step(step, flow) for step in read_entries(StepEntry, entry.steps, problems)]
        else:
            steps = [self._step(entry, flow)]
        return Case(
            at=entry.at(),
            name=entry.name,
            skip=None if entry.skip in ("", "false") else entry.skip,
            env={**self._env, **self._read_env(entry.env)},
            mocks=read_mocks(entry.mocks, problems, self._mocks),
            timeout=entry.timeout or file.timeout or DEFAULT_TIMEOUT,
            deliver=bool(file.deliver if entry.deliver is None else entry.deliver),
            network=bool(file.network if entry.network is None else entry.network),
            now=entry.now or file.now,
            steps=steps,
            tallies=read_tallies(entry, problems) if entry.steps else Tallies(),
        )

    def _step(self, entry: StepEntry, flow: Node) -> Step:
        problems = self._problems
        given = [key for key in _ACTIONS if getattr(entry, key)]
        if len(given) > 1:
            problems.add(entry.node.keys[given[1]], f'give "{given[0]}" or "{given[1]}", not both')
        action: Input | Request | Queued | Tick | Operation | None
        if entry.request:
            action = self._request(entry.request)
        elif entry.message:
            action = Queued(self._input(entry.message))
            if action.input.content_type:
                problems.add(entry.message.at, 'a "message" is JSON, so it takes no "contentType"')
        elif entry.tick:
            action = Tick()
        elif entry.signal:
            sent = read_entry(SignalEntry, entry.signal, problems)
            values = (
                {"signal": sent.signal, "key": sent.key, "value": sent.value and data_of(sent.value)}
                if sent
                else {}
            )
            action = Operation("signal", values, bool(entry.expect))
        elif entry.cancel:
            action = Operation("cancel", {"run": entry.cancel}, bool(entry.expect))
        elif entry.wait and not (entry.input or entry.expect or entry.flow or isinstance(entry, CaseEntry)):
            action = None
        else:
            action = self._input(entry.input)
        name = "" if isinstance(entry, CaseEntry) else entry.name
        expect, tallies = read_expectation(entry, problems), read_tallies(entry, problems)
        flow = entry.node.get("flow") or flow
        return Step(entry.at(), name, flow, entry.wait, entry.within, action, expect, tallies)

    def _input(self, node: Node | None) -> Input:
        if node is None or not node.is_scalar:
            return read_input(node, self._problems)
        if node.text not in self._inputs:
            self._problems.add(node.at, unknown("input", node.text, self._inputs))
        return self._inputs.get(node.text, Input())

    def _request(self, node: Node) -> Request | None:
        problems = self._problems
        if (entry := read_entry(RequestEntry, node, problems)) is None:
            return None
        if not entry.path.startswith("/"):
            problems.add(entry.at("path"), '"path" must start with /')
        if entry.data and entry.text is not None:
            problems.add(node.keys["text"], 'give "data" or "text", not both')
        target = quote(entry.path, safe="%/:@!$&'()*+,;=?")
        if query := [(name, text) for name, _, text in self._texts(entry.query, repeats=True)]:
            target += f"{'&' if '?' in target else '?'}{urlencode(query)}"
        headers = [(name, text) for name, _, text in self._texts(entry.headers, repeats=True)]
        body = to_json(data_of(entry.data)) if entry.data else entry.text or ""
        if body and not any(name.lower() == "content-type" for name, _ in headers):
            headers.append(("Content-Type", "application/json" if entry.data else "text/plain"))
        return Request(
            (entry.method or ("POST" if body else "GET")).upper(),
            target,
            headers,
            body.encode(),
            entry.sign_with,
        )

    def _read_env(self, node: Node | None) -> dict[str, str]:
        found = self._texts(node)
        self._suite.env_names.update((name, at) for name, at, _ in found)
        return {name: text for name, _, text in found}

    def _texts(self, node: Node | None, repeats: bool = False) -> list[tuple[str, Position, str]]:
        """A mapping's scalars, as they were written. With `repeats`, a list gives its key several."""
        found = []
        for name, at, value in members(node, self._problems):
            for item in value.value if repeats and isinstance(value.value, list) else [value]:
                if item.is_scalar:
                    found.append((name, at, item.text))
                else:
                    self._problems.add(item.at, f'"{name}" must be text, but this is {item.kind}')
        return found
