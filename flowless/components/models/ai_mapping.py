from __future__ import annotations

from flowless.components.models.asking import DATA_RULE, JSON_RULE, ask, instructions, json_of
from flowless.components.models.interface import Model
from flowless.plugin import FlowError, Message, Setting, Step, block, to_json, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any


@block("ai-mapping", plan="flowless.components.models.plan:plan_mapping", network=True)
def ai_mapping(
    connector: Model,
    prompt: Annotated[str, Setting(least=1)],
    input_example: Any = None,
    output_example: Any = None,
    output_schema: Annotated[Any, Setting(fixed=True)] = None,
    max_tokens: Annotated[int | None, Setting(least=1)] = None,
    checker: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Have a model reshape the body. Its JSON replaces the body, and any other answer fails the block.

    ```yaml
    - type: ai-mapping
      connector: model
      prompt: Give the sender's name and the order number.
      outputSchema: {type: object, required: [name, order]}
    ```

    In all the `ai-` blocks that chat, the prompt goes in the system turn, and the message in the user's turn.
    Besides the usual faults of a call, an answer that broke off and a 200 that holds an error or a web page
    are intermittent failures. So is a 409, except from Bedrock. Other refusals and bad answers are logical. A
    connector with an `apiKey` tries once, and leaves retries to a `retry` block or the queue. A call gives up
    just before its run's time ends, so that an error chain can still answer.

    No connector has a default `model`, since providers retire them. Without one, a suite that mocks the block
    still runs, but a real call fails and so does a build.

    A [plugin](plugins.md) can add a provider. It subclasses `Model` from
    `flowless.components.models.interface`, writes `chat`, `embed` or both, and marks the class with
    `@connector`.

    connector: A model's connector.
    prompt: What to make of the body. It is literal text.
    inputExample: A body such as the model will see.
    outputExample: An answer such as it should give.
    outputSchema: A JSON Schema, as YAML or JSON text, that the answer must fit. A `$ref` is never fetched, so
        it must point inside the schema.
    maxTokens: By default, the connector's.
    """
    aids = {
        "An example of the input": input_example,
        "An example of the answer": output_example,
        "The answer must fit this JSON Schema": output_schema,
    }
    shown = (f"{title}:\n{to_text(value)}" for title, value in aids.items() if value is not None)
    system = instructions(prompt, *shown, DATA_RULE, JSON_RULE)
    schema_error = checker(output_schema) if checker else lambda _: ""

    def run(message: Message) -> None:
        answer = json_of(ask(connector, message, system, [to_json(message.body)], max_tokens))
        if reason := schema_error(answer):
            raise FlowError(f"the model's answer does not fit outputSchema, {reason}")
        message.set_body(answer)

    return run
