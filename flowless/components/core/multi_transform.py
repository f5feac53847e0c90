from __future__ import annotations

from flowless.plugin import ContentExpr, FlowError, Message, Setting, Settings, Site, Step, block
from flowless.plugin.content import json_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any

    from flowless.plugin.planning import Struct


_CONTEXT = "multi-transform step {index}"


class Transform(Settings):
    """setBody: Replace the body.
    setVar: Set this variable to `value`.
    setField: Set this field of the body to `value`. `a.b` makes `a` if it is missing.
    deleteField: Remove this field of the body, if it is there.
    value: For `setVar` and `setField`.
    """

    set_body: Annotated[ContentExpr | None, Setting(context=_CONTEXT)] = None
    set_var: str = ""
    set_field: str = ""
    delete_field: str = ""
    value: Annotated[ContentExpr | None, Setting(context=_CONTEXT)] = None


def plan(site: Site, *, transforms: Sequence[Struct]) -> None:
    forms = [{"set_body"}, {"set_var", "value"}, {"set_field", "value"}, {"delete_field"}]
    for index, transform in enumerate(transforms):
        if set(transform.given) not in forms or "" in transform.given.values():
            wanted = "{setBody}, {setVar, value}, {setField, value} or {deleteField}"
            site.problem(f"a transform is one of {wanted}", "transforms", index)
        site.check_variable(transform.set_var, "transforms", index, "setVar")
        for path in (transform.set_field, transform.delete_field):
            if path and isinstance(path, str) and "" in path.split("."):
                site.problem(f'the path "{path}" has an empty step', "transforms", index)


@block("multi-transform", plan=plan, effect="variables")
def multi_transform(transforms: Annotated[list[Transform], Setting(least=1)]) -> Step:
    """Make several changes to the body and variables. If one fails, the message is unchanged.

    transforms: Applied in order. Each sees the changes before it. One that sets or deletes a
        field leaves JSON and not raw content.
    """

    def run(message: Message) -> None:
        draft = message.copy()
        for transform in transforms:
            if transform.set_body:
                draft.set_result(transform.set_body(draft))
            elif transform.value is None:
                draft.set_body(_without(draft.body, transform.delete_field.split(".")))
            elif transform.set_var:
                draft.set_variable(transform.set_var, transform.value(draft))
            else:
                value = transform.value(draft)
                value = json_value(value) if type(value) is bytes else value
                draft.set_body(_with(draft.body, transform.set_field.split("."), 0, value))
        message.take_body(draft)
        message.vars = draft.vars

    return run


def _with(parent: Any, path: list[str], depth: int, value: Any) -> dict[str, Any]:
    """A copy with the field set. Only the objects along the path are copied."""
    if parent is None:
        parent = {}
    if not isinstance(parent, dict):
        raise FlowError(f"setField {'.'.join(path)}: {'.'.join(['body', *path[:depth]])} is not an object")
    key = path[depth]
    return {
        **parent,
        key: value if depth == len(path) - 1 else _with(parent.get(key), path, depth + 1, value),
    }


def _without(parent: Any, path: list[str]) -> Any:
    key, *rest = path
    if not isinstance(parent, dict) or key not in parent:
        return parent
    if rest:
        return {**parent, key: _without(parent[key], rest)}
    return {name: value for name, value in parent.items() if name != key}
