"""The settings that a definition takes, read from its typed signature."""

from __future__ import annotations

import collections.abc
import inspect
import sys
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.alias_generators import to_camel

from flowless.runtime import definitions
from flowless.runtime.engine import Chain, Loop
from flowless.runtime.host import Host

REQUIRED = inspect.Parameter.empty

_EXPRESSION_RESULTS = {
    definitions.Expr: "json",
    definitions.ContentExpr: "content",
    definitions.BinaryExpr: "binary",
    definitions.Condition: "bool",
    definitions.TextExpr: "text",
    definitions.ListExpr: "list",
}
_SCALAR_KINDS = {
    str: "str",
    int: "int",
    float: "float",
    bool: "bool",
    definitions.Duration: "duration",
    Any: "any",
}
# Runtime modules import these names only while type checking, to keep cold starts short.
_TYPING_NAMES = {
    **{name: getattr(collections.abc, name) for name in collections.abc.__all__},
    **{name: getattr(typing, name) for name in ("Annotated", "Any", "Literal")},
}


@dataclass(frozen=True)
class Shape:
    kind: str
    """expression, chain, loop, connector, settings, list, map, host, place, or a scalar's:
    str, int, float, bool, duration, any."""
    options: definitions.Setting = field(default_factory=definitions.Setting)
    result: str = ""
    """What an expression must give."""
    choices: tuple[Any, ...] = ()
    item: Shape | None = None
    cls: type | None = None
    """Of a connector or of nested settings."""


@dataclass(frozen=True)
class Parameter:
    name: str
    key: str
    shape: Shape
    default: Any

    @property
    def is_setting(self) -> bool:
        """Whether users write it."""
        return self.shape.kind not in ("host", "place") and not self.shape.options.planned


@cache
def parameters_of(owner: Callable[..., Any]) -> tuple[Parameter, ...]:
    """Of a definition's function or class, or of a `Settings` class."""
    names = dict(_TYPING_NAMES)
    # A class may inherit its settings, whose annotations use the names of another module.
    for declarer in reversed(getattr(owner, "__mro__", [owner])):
        names |= vars(sys.modules[declarer.__module__])
    if isinstance(owner, type) and issubclass(owner, definitions.Settings):
        hints = typing.get_type_hints(owner, localns=names, include_extras=True)
        declared = [(name, hint, getattr(owner, name, REQUIRED)) for name, hint in hints.items()]
    else:
        parameters = inspect.signature(owner).parameters.values()
        declared = [(parameter.name, parameter.annotation, parameter.default) for parameter in parameters]
    found = []
    for name, hint, default in declared:
        try:
            shape = _shape(eval(hint, names) if isinstance(hint, str) else hint, definitions.Setting())
        except (NameError, TypeError) as error:
            raise TypeError(f"{owner.__qualname__}: parameter {name}: {error}") from None
        found.append(Parameter(name, shape.options.key or to_camel(name.rstrip("_")), shape, default))
    return tuple(found)


@cache
def settings_taken_by(plan: Callable[..., None]) -> tuple[str, ...]:
    """A plan takes the site, and then any of its definition's settings as keyword-only parameters."""
    parameters = inspect.signature(plan).parameters.values()
    return tuple(
        each.name for each in parameters if each.kind is each.KEYWORD_ONLY and each.default is REQUIRED
    )


def _shape(hint: Any, options: definitions.Setting) -> Shape:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        options = next((mark for mark in arguments if isinstance(mark, definitions.Setting)), options)
        return _shape(arguments[0], options)
    if options.planned:
        return Shape("any", options)
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and type(None) in arguments:
        return _shape(next(argument for argument in arguments if argument is not type(None)), options)
    if origin is Literal:
        return Shape(_SCALAR_KINDS[type(arguments[0])], options, choices=arguments)
    if origin in (list, collections.abc.Sequence, dict, collections.abc.Mapping):
        inherited = definitions.Setting(
            fixed=options.fixed, context=options.context, extra=options.extra, arn=options.arn
        )
        kind = "list" if len(arguments) == 1 else "map"
        return Shape(kind, options, item=_shape(arguments[-1], inherited))
    if hint in _EXPRESSION_RESULTS:
        return Shape("expression", options, result=_EXPRESSION_RESULTS[hint])
    if hint in _SCALAR_KINDS:
        return Shape(_SCALAR_KINDS[hint], options)
    for kind, base in (
        ("chain", Chain),
        ("loop", Loop),
        ("connector", definitions.Connector),
        ("settings", definitions.Settings),
        ("host", Host),
        ("place", definitions.Place),
    ):
        if isinstance(hint, type) and issubclass(hint, base):
            return Shape(kind, options, cls=hint)
    raise TypeError("it needs a type annotation" if hint is REQUIRED else f"{hint} cannot be a setting")
