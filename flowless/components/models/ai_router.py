from __future__ import annotations

from flowless.components.models.asking import DATA_RULE, JSON_RULE, ask, instructions, json_of
from flowless.components.models.interface import Model
from flowless.plugin import NOTHING, Chain, FlowError, Halt, Message, Setting, Settings, Step, block, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


class Route(Settings):
    """name: What the model answers to choose it. It also names the route in addresses.
    description: Which messages belong here.
    process: The blocks to run.
    """

    name: Annotated[str, Setting(fixed=True, least=1)]
    description: str = ""
    process: Chain = NOTHING


@block(
    "ai-router",
    plan="flowless.components.models.plan:plan_router",
    skippable=False,
    branching=True,
    network=True,
)
def ai_router(
    connector: Model,
    prompt: Annotated[str, Setting(least=1)],
    routes: Annotated[list[Route], Setting(port="route", least=1)],
    guardrail: str = "",
    default: Chain = NOTHING,
    max_tokens: Annotated[int | None, Setting(least=1)] = None,
) -> Step:
    """Have a model choose one route, from the body and the variables that hold no credentials.

    connector: A model's connector.
    prompt: How to choose. It is literal text.
    routes: The choices.
    guardrail: When to choose none.
    default: Runs if the model chooses none, or gives an answer that names none. Without it, the message
        passes on in the first case and the block fails in the second.
    maxTokens: By default, the connector's.
    """
    by_name = {route.name: route.process for route in routes}
    listed = [{"name": route.name, "description": route.description} for route in routes]
    system = instructions(
        prompt,
        f"The routes:\n{to_json(listed)}",
        'Choose one, as {"route": "<its name>"}. If none fits, answer {"route": null}.',
        guardrail and f"Also choose none in this case: {guardrail}",
        DATA_RULE,
        JSON_RULE,
    )

    def run(message: Message) -> Halt:
        if message.lane.route:
            return next(filter(message.resumes_in, (*by_name.values(), default)))(message)
        data = to_json({"body": message.body, "vars": message.printable_vars()})
        reply = ask(connector, message, system, [data], max_tokens)
        try:
            match json_of(reply):
                case {"route": str(name)} if name in by_name:
                    chosen = by_name[name]
                case {"route": None}:
                    chosen = default
                case _:
                    raise FlowError(f"the model's answer names none of the routes: {', '.join(by_name)}")
        except FlowError:
            if not default:
                raise
            chosen = default
        return chosen(message)

    return run
