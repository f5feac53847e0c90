"""Warns of a send inside a loop that would carry the loop's whole list with each element."""

from __future__ import annotations

from flowless.plugin import QUERY
from flowless.plugin.planning import Block, Expression, Site, syntax


def check_send_in_loop(site: Site, *, sends_body: bool = True) -> None:
    earlier: list[Block] = []
    block = site.block
    while (chain := block.parent) and (owner := chain.owner):
        for before in chain.blocks[: chain.blocks.index(block)]:
            earlier += [before, *(inner for each in before.chains for inner in each.walk())]
        items = owner.settings.given.get("items")
        if chain.is_loop and isinstance(items, Expression):
            _check(site, _origin(items.tree), earlier, sends_body)
        block = owner


def _check(site: Site, origin: tuple[str, ...], earlier: list[Block], sends_body: bool) -> None:
    cost = "so the bytes sent grow with the square of its length"
    if origin[:1] == ("vars",) and len(origin) > 1:
        name = origin[1]
        is_replaced = any(each.settings.given.get("name") == name for each in earlier)
        if not is_replaced and name not in QUERY:
            remedy = f"{{type: delete-variable, settings: {{name: {name}}}}}"
            site.warn(
                f"each message carries all of vars.{name}, {cost}; in the loop, put {remedy} before this"
            )
    elif origin[:1] == ("body",) and sends_body and all(each.effect in ("", "variables") for each in earlier):
        site.warn(
            f"each message carries the whole list in its body, {cost}; "
            "in the loop, put a set-payload before this"
        )


def _origin(node: syntax.Node) -> tuple[str, ...]:
    """`("vars", "rows")` for `vars.rows`, and for a list that is made from it."""
    match node:
        case syntax.Name(name=name):
            return (name,)
        case syntax.Select(target=target, key=key):
            return (*_origin(target), str(getattr(key, "value", "")))[:2]
        case syntax.Call(name="chunk" | "selectParts", arguments=[target, *_]):
            return _origin(target)
        case syntax.Call(target=syntax.Node() as target):
            return _origin(target) if _origin(target) != ("vars",) else ()
    return ()
