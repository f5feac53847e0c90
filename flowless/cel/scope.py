"""Where the variables of an expression come from: a flow's message, or a Python caller's dict."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable

from flowless.cel import types
from flowless.cel.code import name
from flowless.cel.emitter import Emitter, Value, constant
from flowless.cel.types import DATA, STRING, Json, Type

_ENV = types.map_of(STRING, STRING)
_MESSAGE_VARIABLES = {
    "body": ("m.body", DATA),
    "vars": ("m.whole_vars()", types.map_of(STRING, DATA)),
    "eventID": ("m.event_id", STRING),
    "correlationID": ("m.correlation_id", STRING),
    "env": ("m.env", _ENV),
}
_BOUND = Type("dyn", Json.UNKNOWN, from_data=True, item=DATA)
"""A caller's variable: JSON data, or a timestamp or duration."""


class Scope(ABC):
    """Also records what an expression reads."""

    parameters: list[str]
    clock: str
    """The template that reads `now`."""
    convert_value: str
    convert_keys: str
    gives_json: bool
    renders_templates = False
    presence = "ops.has"
    optional_field = "ops.select_optional"

    def __init__(self, names: Iterable[str]) -> None:
        self.names = {"now", *names}
        self.reads_now = False
        self.env_read: dict[str, int] = {}
        self.env_tested: set[str] = set()
        self.all_env = False
        self.placeholders: dict[str, int] = {}
        self.bare_placeholders: dict[str, int] = {}
        self.templates: set[str] = set()
        self.all_templates = False

    def variable(self, emitter: Emitter, identifier: str, key: Value | None) -> Value:
        """A declared variable. `key` is given where only that one entry of it is looked at."""
        if identifier == "now":
            self.reads_now = True
            return Value(name("now"), Type("timestamp"))
        if identifier == "env" and not (key and isinstance(key.constant, str)):
            self.all_env = True
        return self._read(emitter, identifier, whole=key is None)

    @abstractmethod
    def _read(self, emitter: Emitter, identifier: str, *, whole: bool) -> Value: ...


class MessageScope(Scope):
    clock = "rt.times.Timestamp(m.now())"
    convert_value = "results.json_value"
    convert_keys = "results.json_keys"
    gives_json = True
    # As in Octo: a request with an empty or odd body lacks the field, and is rejected rather than failed.
    presence = "ops.has_field"
    optional_field = "ops.optional_field"

    def __init__(self, extra: Iterable[str], *, message: bool) -> None:
        self._extra = {identifier: f"x{position}" for position, identifier in enumerate(extra)}
        super().__init__([*(_MESSAGE_VARIABLES if message else ["env"]), *self._extra])
        self.parameters = ["m", *self._extra.values()]
        self.renders_templates = message

    def _read(self, emitter: Emitter, identifier: str, *, whole: bool) -> Value:
        if identifier in self._extra:
            return Value(name(self._extra[identifier]), DATA)
        template, known = _MESSAGE_VARIABLES[identifier]
        return Value(emitter.form("m.vars" if identifier == "vars" and not whole else template), known)


class BindingsScope(Scope):
    clock = "rt.bindings.current_time(m)"
    convert_value = "bindings.python_value"
    convert_keys = "bindings.python_keys"
    gives_json = False

    def __init__(self, variables: Iterable[str]) -> None:
        super().__init__([*_MESSAGE_VARIABLES, *variables])
        self.parameters = ["m"]

    def _read(self, emitter: Emitter, identifier: str, *, whole: bool) -> Value:
        if identifier not in _MESSAGE_VARIABLES:
            if not emitter.fast:
                return unchecked_name(emitter, [identifier])
            template = "rt.bindings.resolve(m, A) if isinstance(T := m[A], rt.bindings.TIMES) else T"
            return Value(emitter.shortcut(template, constant(identifier)), _BOUND)
        # What a caller leaves out is as in a new message.
        empty = {"body": "None", "vars": "{}", "env": "{}"}.get(identifier, "''")
        code = emitter.form(f"m[A] if A in m else {empty}", constant(identifier))
        return Value(code, _MESSAGE_VARIABLES[identifier][1])


def unchecked_name(emitter: Emitter, path: list[str]) -> Value:
    """A name to look up among the caller's bindings at run time."""
    return emitter.call("bindings.resolve", [Value(name("m"), DATA), *map(constant, path)], _BOUND)
