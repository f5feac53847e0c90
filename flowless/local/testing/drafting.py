"""Words the mocks and checks of a case that is made from a recorded run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, takewhile
from typing import TYPE_CHECKING, Any

from flowless.local.testing.differences import same
from flowless.runtime.engine import DROP
from flowless.runtime.values import from_json, to_json

if TYPE_CHECKING:
    from flowless.local.gateway import Response

Json = dict[str, Any]

_MOST_CONDITIONS = 30
_BEYOND_ANY_DEADLINE = "1h"


def mock_of(passes: list[Json]) -> Json:
    """It gives a block's recorded answers in turn, and then goes on giving the last."""
    answers = list(map(_answer, passes))
    runs = [list(group) for _, group in groupby(answers, to_json)]
    if len(runs) == 1:
        return {"default": answers[0]}
    # Passes that ran side by side come in another order each time.
    if len({each["lane"] for each in passes}) > 1 and (conditions := _telling_apart(passes)):
        return {"cases": [{"when": when, **answer} for when, answer in zip(conditions, answers, strict=True)]}
    return {"cases": [{"times": len(run), **run[0]} for run in runs[:-1]], "default": answers[-1]}


def _answer(this: Json) -> Json:
    vars = {"vars": this["vars"]} if this["vars"] else {}
    if error := this["error"]:
        if error.get("interrupt") == "timeout":
            return {"delay": _BEYOND_ANY_DEADLINE}
        wait = {"retryAfter": f"{error['retryAfter']:.3f}s"} if "retryAfter" in error else {}
        return {key: value for key, value in error.items() if key != "interrupt"} | wait | vars
    if this["ending"] == DROP:
        return {"drop": True}
    if "body" not in this:
        return vars
    body = {"noBody": True} if this["body"] is None else {"body": this["body"]}
    return body | ({"raw": True} if this["raw"] else {}) | vars


def _telling_apart(passes: list[Json]) -> list[str] | None:
    """A condition for each pass, on the shortest value that differs among them all."""
    given = [{"vars": each["given"]["vars"], "body": each["given"]["body"]} for each in passes]
    values = [dict(pair for name in each for pair in _leaves(name, each[name])) for each in given]
    choices = [
        [f"{path} == {each[path]}" for each in values]
        for path in values[0]
        if len({each[path] for each in values if path in each}) == len(values)
    ]
    return min(choices, key=lambda conditions: sum(map(len, conditions)), default=None)


def _leaves(path: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each scalar's path and value, as CEL."""
    if isinstance(value, dict):
        for key, member in value.items():
            is_name = re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII) and key not in (
                "in",
                "true",
                "false",
                "null",
            )
            yield from _leaves(f"{path}.{key}" if is_name else f"{path}[{_literal(key)}]", member)
    elif isinstance(value, list):
        for index, member in enumerate(value):
            yield from _leaves(f"{path}[{index}]", member)
    # CEL has no literal for a longer number.
    elif not isinstance(value, int | float) or len(to_json(value)) < 16:
        yield path, _literal(value)


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else to_json(value)


def agreed_check(outcome: Json, recorded: Json, error: str | None, response: Response | None = None) -> Json:
    """An `expect` that holds for a replay's outcome, with what that shares with the recorded message."""
    check: Json = {"status": response.status} if response else {}
    if "error" in outcome:
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(outcome["error"], error or "", strict=False))
        return {**check, "error": "".join(letter for letter, _ in alike) or outcome["error"]}
    if "dropped" in outcome:
        return {**check, "dropped": True}
    body, vars = outcome["result"].get("body"), outcome["result"].get("variables", {})
    wanted = recorded["body"]
    if response:
        body = response.body.decode(errors="replace") or None
        wanted = wanted["rawData"] if recorded["raw"] else wanted
        if body and "json" in (response.header("content-type") or ""):
            with suppress(ValueError):
                body = from_json(body)
    if same(wanted, body):
        check["body"] = wanted
    elif shared := sorted(set(_leaves("body", wanted)) & set(_leaves("body", body))):
        check["that"] = [f"{path} == {value}" for path, value in shared[:_MOST_CONDITIONS]]
    agreed = {
        name: value for name, value in recorded["set"].items() if name in vars and same(value, vars[name])
    }
    return check | ({"vars": agreed} if agreed else {})
