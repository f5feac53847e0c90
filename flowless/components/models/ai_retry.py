from __future__ import annotations

from flowless.components.models.asking import DATA_RULE, JSON_RULE, ask, instructions, json_of
from flowless.components.models.interface import Model
from flowless.plugin import (
    LOGICAL,
    NOTHING,
    Cancelled,
    Chain,
    FlowError,
    Halt,
    Loop,
    Message,
    Place,
    Setting,
    Step,
    block,
    expose,
    to_json,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

_TASK = (
    'You get a message\'s "body" and the "error" that it caused. Answer {"body": <the whole repaired body>}, '
    "or {} if it cannot be repaired."
)


@block("ai-retry", plan="flowless.components.models.plan:plan_retry", network=True)
def ai_retry(
    place: Place,
    connector: Model,
    prompt: Annotated[str, Setting(least=1)],
    process: Annotated[Loop, Setting(least=1)],
    error: Annotated[Chain, Setting(port="exhausted")] = NOTHING,
    max_attempts: Annotated[int, Setting(least=1, most=20)] = 3,
    max_tokens: Annotated[int | None, Setting(least=1)] = None,
) -> Step:
    """Run a sub-flow and, when it fails, have a model repair the body and run it again.

    Each attempt starts from the incoming variables, which the model neither sees nor sets. An intermittent
    failure is no fault of the body, so it ends the attempts.

    The model is sent the body and the error's text.

    connector: A model's connector.
    prompt: How to repair the body. It is literal text.
    process: The sub-flow.
    error: Runs when the attempts end in failure, with `vars.error` set. Without it the block fails.
    maxAttempts: Runs of the sub-flow, including the first.
    maxTokens: By default, the connector's.
    """
    system = instructions(prompt, _TASK, DATA_RULE, JSON_RULE)

    def repair(entry: Message, failure: FlowError, complaint: str) -> bool:
        data = to_json({"body": entry.body, "error": complaint})
        try:
            answer: Any = json_of(ask(connector, entry, system, [data], max_tokens))
        except Cancelled:
            raise
        except FlowError as refusal:
            failure.text = f"{failure.text} (not repaired: {refusal.text})"
            failure.kind, failure.retry_after = refusal.kind, refusal.retry_after
            return False
        if type(answer) is not dict or "body" not in answer:
            return False
        was_raw = entry.raw
        entry.set_body(answer["body"])
        match entry.body:
            case {"contentType": str(), "rawData": str()}:
                entry.raw = was_raw
        return True

    def run(message: Message) -> Halt:
        entry = message.copy()
        for attempt in range(1, max_attempts + 1):
            message.take_body(entry)
            message.vars = entry.vars.copy()
            try:
                # Every attempt has the same index, so that an unchanged send keeps its id.
                return process(message, 0)
            except Cancelled:
                raise
            except FlowError as caught:
                failure = caught
            is_repairable = failure.kind == LOGICAL and attempt < max_attempts
            if not (is_repairable and repair(entry, failure, message.redact(failure.text))):
                break
        if not error:
            raise failure
        expose(failure, place.name, message)
        return error(message)

    return run
