"""The vocabulary in which blocks, sources and connectors describe themselves.

A definition is a function or class. Its typed signature is its settings and its docstring is its
manual entry. The compiler reads both at build time, and the generated module calls it once.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Concatenate, Literal, Protocol, TypeVar, dataclass_transform

    from flowless.compiler.site import Site
    from flowless.runtime.message import Message

    Key = tuple[str, str]
    Factory = TypeVar("Factory", bound=Callable[..., Any])
    Planner = Callable[Concatenate[Site, ...], None] | str
    """A plan, or its name as `module:function`, which keeps a large one out of bundles."""
else:
    # Importing typing would add a third to a small function's cold start.
    Protocol = object

    def dataclass_transform(**_):
        return lambda cls: cls


class Expr(Protocol):
    """A CEL setting. Called with the message, it gives a JSON value."""

    def __call__(self, message: Message, /, *extra: Any) -> Any: ...


class ContentExpr(Expr, Protocol):
    """A CEL setting that gives a JSON value, or bytes if the whole result is bytes."""


class BinaryExpr(Expr, Protocol):
    """A CEL setting that gives a JSON value, in which bytes stay bytes at any depth."""


class Condition(Protocol):
    """A CEL setting that must give a bool."""

    def __call__(self, message: Message, /, *extra: Any) -> bool: ...


class TextExpr(Protocol):
    """A CEL setting that gives text: a string as it is, any other value as JSON."""

    def __call__(self, message: Message, /, *extra: Any) -> str: ...


class ListExpr(Protocol):
    """A CEL setting that must give a list."""

    def __call__(self, message: Message, /, *extra: Any) -> list[Any]: ...


class Duration(float):
    """A setting written as a Go duration (`250ms`, `1h30m`). It arrives as seconds."""


class Connector:
    """Base of connectors. A setting typed as a subclass names a connector, and receives it."""


@dataclass_transform(kw_only_default=True)
class Settings:
    """Base of nested settings, declared as annotated attributes with optional defaults."""

    def __init__(self, **values: Any) -> None:
        self.__dict__.update(values)


class Place:
    """Where a block stands. A parameter of this type is supplied by the compiler."""

    __slots__ = ("first_node", "flow", "key", "label", "name", "node")

    def __init__(
        self, flow: str, node: str, label: str, name: str, key: Key = ("", ""), first_node: str = ""
    ) -> None:
        self.flow = flow
        self.node = node
        """Its id in the flow's graph, which for a block without a name is its position."""
        self.key = key
        """Its identity, which stays the same when the flow is edited. Store its state under this."""
        self.first_node = first_node or node
        """What a message from flowless 0.2 knows it by."""
        self.label = label
        """The block's name, or else its type."""
        self.name = name

    @property
    def origin(self) -> str:
        """As logs and errors name it."""
        return f"{self.flow}:{self.node}"


class Setting:
    """Says more about a setting: `Annotated[str, Setting(fixed=True)]`.

    key: its spelling in YAML, where that is not the parameter's name in camelCase.
    fixed: it shapes infrastructure, so `${NAME}` in it is resolved at build time.
    planned: users cannot write it; the definition's plan supplies it with `site.provide`.
    least, most: bounds on a number or duration, or on the length of a text, list or chain.
    context: the prefix of an expression's errors. `{index}` and sibling keys are filled in.
    words: a regular expression for the words that stand for themselves in an expression, with no quotes.
    extra: further names that an expression sees, passed after the message in this order.
    message: False if the expression sees only `now`, `env` and `extra`.
    port: the name of a sub-flow's port in the graph; list items get `<port>.<index>`.
    catches: this sub-flow runs when the sub-flow with that key fails.
    names: the text is a route's path, a template, a variable with a token that the block reads, or another
        variable that the block does not set. The compiler's checks of secrets and markup follow it.
    arn: the form of the ARN that a fixed text holds, such as `kinesis:stream/*`. Users can then give a
        reference in its place. The plan sees a placeholder of that form, and the function the real ARN.
    receives: the text names a variable, which gets the value or the template of that other parameter.
    """

    def __init__(
        self,
        *,
        key: str = "",
        fixed: bool = False,
        planned: bool = False,
        least: float | None = None,
        most: float | None = None,
        context: str = "",
        extra: tuple[str, ...] = (),
        message: bool = True,
        port: str = "",
        catches: str = "",
        names: Literal["", "route", "template", "token", "variable"] = "",
        receives: str = "",
        arn: str = "",
        words: str = "",
    ) -> None:
        self.key = key
        self.fixed = fixed
        self.planned = planned
        self.least = least
        self.most = most
        self.context = context
        self.extra = extra
        self.message = message
        self.port = port
        self.catches = catches
        self.names = names
        self.receives = receives
        self.arn = arn
        self.words = words


class Definition:
    """What a decorator below records about its function or class."""

    skippable = False
    branching = False
    effect: str | None = None
    network = False
    concurrent: bool | None = None
    driver: Callable[..., None] | str | None = None
    state = ""
    feed: Callable[..., None] | str | None = None

    def __init__(
        self, kind: str, type: str, factory: Callable[..., Any], plan: Planner | None, **more: Any
    ) -> None:
        self.kind = kind
        self.type = type
        self.factory = factory
        self.plan = plan
        vars(self).update(more)


def _define(kind: str, type: str, plan: Planner | None, **more: Any) -> Callable[[Factory], Factory]:
    if not isinstance(type, str):
        raise TypeError(f'a {kind} needs its type, as in @{kind}("my-type")')

    def mark(factory: Factory) -> Factory:
        factory.__flowless__ = Definition(kind, type, factory, plan, **more)  # type: ignore[attr-defined]
        return factory

    return mark


def block(
    type: str,
    *,
    plan: Planner | None = None,
    skippable: bool = True,
    branching: bool = False,
    effect: Literal["", "variables", "body", "action"] | None = None,
    network: bool = False,
    concurrent: bool | None = None,
    state: str = "",
) -> Callable[[Factory], Factory]:
    """Define a block: a function from its settings to the step that runs on each message.

    `plan` runs at build time, to check the settings and declare what the block needs from AWS.
    A composite that always runs one of its sub-flows is not `skippable`: it has no `pass` port.
    A `branching` one only chooses a sub-flow, so it can be put around a block at which messages wait.
    `effect` is what it does about a failure in a flow's `error:` chain. By default a leaf takes an action.
    With `network` it waits for another system, so a queue's messages gain from running side by side. They do
    so by default only if every block is `concurrent`, which a plugin's block is not unless it says so.
    `state` names the `plugin.edits.StoredState` that describes what it stores, as `module:name`.
    """
    traits = {"effect": effect, "network": network, "concurrent": concurrent, "state": state}
    return _define("block", type, plan, skippable=skippable, branching=branching, **traits)


def source(
    type: str,
    *,
    plan: Planner | None = None,
    driver: Callable[..., None] | str | None = None,
    state: str = "",
    feed: Callable[..., None] | str | None = None,
) -> Callable[[Factory], Factory]:
    """Define a source: a function from its settings to the trigger that handles each Lambda event.

    `driver(world, function, stopped)` plays the AWS service that calls the function, under `flowless dev`.
    It gets a thread for each flow, calls `world.host(function).call(event)`, and returns soon after
    `stopped` is set. That happens on every reload, so it must keep a position that should last elsewhere.

    `feed(world, function, body, vars)` brings the function one message as that service would, for a suite's
    `message` step and for the inspector.
    """
    return _define("source", type, plan, driver=driver, feed=feed, state=state)


def connector(
    type: str, *, plan: Planner | None = None, concurrent: bool | None = None
) -> Callable[[Factory], Factory]:
    """Define a connector: a `Connector` subclass, made once for each function that uses it.

    `concurrent` is as for a block.
    """
    return _define("connector", type, plan, concurrent=concurrent)
