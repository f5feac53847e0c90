"""The variables by which `aggregate` knows the elements of a `split`, also of a split within a split."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Message

_NAMES = ("groupId", "groupIndex", "groupSize", "__outerGroup")


def enter_group(vars: dict[str, Any], group: str, size: int) -> None:
    outer = {name: vars.pop(name) for name in _NAMES if name in vars}
    vars.update(groupId=group, groupSize=size)
    if "groupIndex" in outer:
        vars["__outerGroup"] = outer


def leave_group(vars: dict[str, Any]) -> None:
    """The joined message is an element of the split around its own, if there was one."""
    vars.pop("groupIndex", None)
    if isinstance(outer := vars.pop("__outerGroup", None), dict):
        vars.update(outer)


def place_in_group(vars: dict[str, Any]) -> tuple[int, int] | None:
    """The index and the size, if the message is an element."""
    index, size = vars.get("groupIndex"), vars.get("groupSize")
    return (index, size) if type(index) is int and type(size) is int and 0 <= index < size else None


def record_element(message: Message) -> dict[str, Any]:
    """As a run starts: the block `by` which its message was made, and the `vars` of its split."""
    context, resumed = message.run.context, message.run.resumed
    if resumed and not context.element:
        vars = {name: message.vars[name] for name in _NAMES if name in message.vars}
        context.element = {
            "by": resumed.resume["at"][0] if resumed.resume.get("after") else None,
            "vars": vars,
        }
    return context.element or {}
