"""Takes what depends on the stage out of a generated module, so that one zip serves every stage.

The module reads those values from one variable of the function. Lambda changes a function's variables and its
code in two steps, so the variable is named after the code that can read it.
"""

from __future__ import annotations

import hashlib
import json
import zlib
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from flowless.cel import code
from flowless.cel.code import Code
from flowless.compiler import names
from flowless.compiler.shapes import parameters_of
from flowless.compiler.tree import Struct, Use, values_in
from flowless.language.references import References
from flowless.language.stages import nodes_in

PREFIX = "FLOWLESS_STAGE_"
MAX_BYTES = 1_800
"""A function's variables have 4,096 bytes, and during a deploy they hold two of these."""
SAME_IN_ALL_STAGES = ("service", "flow", "synchronous", "guarded")
"""Keys of the config."""

_COMPRESSED_FROM = 600


class StageValues:
    def __init__(self, references: References) -> None:
        self.arns: dict[str, str] = {}
        """The values' texts that have a placeholder, by the variable in which the stack fills that in."""
        self._references = references
        self._values: dict[str, Any] = {}
        self._count = 0

    def read(self, value: Any, default: Code | None = None, is_default: bool = False) -> Code:
        """Code that gives the value. One that is the `default` takes no room in the variable."""
        name = str(self._count)
        self._count += 1
        if not is_default:
            self._values[name] = value
            self.arns |= {arn_variable(it): it for it in _texts_in(value) if self._references.are_in(it)}
        found = code.call(Code("STAGE.get"), [code.literal(name), *filter(None, [default])])
        return code.call(Code("tuple"), [found]) if isinstance(value, tuple) else found

    def text(self) -> str:
        """As `runtime.env.read_stage` takes it."""
        text = json.dumps(self._values | ({"arns": self.arns} if self.arns else {}), separators=(",", ":"))
        # The stack would replace a placeholder, and CloudFormation a dynamic reference.
        if len(text) < _COMPRESSED_FROM and not self.arns and "{{" not in text:
            return text
        return b64encode(zlib.compress(text.encode(), 9)).decode()


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in value.items() if isinstance(value, dict) else value:
            yield from _texts_in(member)


def arn_variable(text: str) -> str:
    return f"FLOWLESS_ARN_{names.digest(text).upper()}"


def variable_for(source: str) -> str:
    return PREFIX + hashlib.sha256(source.encode()).hexdigest()[:8].upper()


def is_data(value: Any) -> bool:
    """Whether JSON gives it back as it is, or as a list in place of a tuple."""
    plain = list(value) if isinstance(value, tuple) else value
    try:
        return repr(json.loads(json.dumps(plain))) == repr(plain)
    except (TypeError, ValueError):
        return False


def from_env(settings: Struct) -> set[str]:
    """The parameters whose `${NAME}` the build has filled in."""
    if not any("${" in node.text for node in nodes_in(settings.node)):
        return set()
    return {
        each.name
        for each in parameters_of(settings.owner)
        if each.name in settings.given and is_data(settings.given[each.name])
        if any("${" in node.text for node in nodes_in(settings.node.get(each.key)))
    }


def plan_depends_on_env(use: Use) -> bool:
    """Whether its plan has seen such a parameter: its own, a nested one, or its connector's."""
    return any(
        plan_depends_on_env(value)
        if isinstance(value, Use)
        else isinstance(value, Struct) and from_env(value)
        for value in values_in(use.settings)
    )
