"""An http source's `schema`."""

from __future__ import annotations

from flowless.components.http.serving import Refusal, json_response

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from flowless.components.core.schemas import Schema
    from flowless.plugin import Message

WITH_BODY = ("POST", "PUT", "PATCH")


def body_check(schema: Schema, methods: Sequence[str]) -> Callable[[str, Message], None]:
    # A method that the route takes only because it lists none must not be a way around the schema.
    bodiless = frozenset(methods).difference(WITH_BODY)

    def check(method: str, message: Message) -> None:
        if message.body is None and method in bodiless:
            return
        faults = [{"path": "", "message": "it must be JSON"}] if message.raw else schema.faults(message.body)
        if faults:
            refusal = Refusal(422, "")
            refusal.response = json_response(422, schema.rejection(faults))
            raise refusal

    return check
