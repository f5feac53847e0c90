"""The command that runs a case again."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

from flowless.local.debug.reading import Input, data_of
from flowless.local.service import DEFAULT_TIMEOUT
from flowless.local.testing.plan import Options, PlannedCase
from flowless.runtime.values import dumps

_LONGEST_COMMAND = 2000


def reproducing_command(planned: PlannedCase, options: Options, held_messages: bool) -> str:
    """`invoke`, where that can do what the case does, since it can go on to break and spy."""
    words = _invoke(planned, held_messages)
    if not words or len(" ".join(words)) > _LONGEST_COMMAND:
        return case_command(planned, options)
    return _command(words, options)


def case_command(planned: PlannedCase, options: Options) -> str:
    words = ["test", _path(planned.suite.path), *_flag("--case", planned.case.name)]
    return _command([*words, *_flag("--config", options.config)], options)


def _command(words: list[str], options: Options) -> str:
    shared = [*_flag("--env-file", options.env_file), *_flag("--stage", options.stage, "dev")]
    shared += [word for path in options.alongside for word in _flag("--with", path)]
    return shlex.join(["flowless", *words, *shared])


def _invoke(planned: PlannedCase, held_messages: bool) -> list[str] | None:
    case = planned.case
    step, *others = case.steps
    input = step.action
    if others or case.now or step.wait or step.within is not None or not isinstance(input, Input):
        return None
    if step.flow.text not in planned.services[0].functions:
        return None
    if input.content_type and (input.body == "-" or input.body.startswith("@") or "\0" in input.body):
        return None
    return [
        "invoke",
        _path(planned.suite.config),
        *_flag("--flow", step.flow.text),
        *_flag("--data", input.body if input.content_type else _json(input.body)),
        *_flag("--content-type", input.content_type),
        *_flag("--vars", _json(input.vars), "{}"),
        *_flag("--mocks", _json({address: data_of(mock.node) for address, mock in case.mocks.items()}), "{}"),
        *_flag("--spies", ",".join(case.spies), ""),
        *_flag("--timeout", f"{case.timeout:f}".rstrip("0").rstrip(".") + "s", f"{DEFAULT_TIMEOUT:g}s"),
        *(word for name, value in case.env.items() for word in _flag("--env", f"{name}={value}")),
        *["--no-deliver"] * held_messages,
    ]


def _flag(flag: str, value: object, default: object = None) -> list[str]:
    if value is None or value == default:
        return []
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]


def _path(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _json(value: Any) -> str:
    return dumps(value, ensure_ascii=False, separators=(",", ":"))
