from __future__ import annotations

from math import isfinite

from flowless.components.models.interface import Model
from flowless.plugin import Expr, FlowError, Message, Setting, Step, block, seconds_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Annotated, Any, Literal

_BATCH = 100
"""The most texts in one request that every provider takes."""
_BATCH_BYTES = 300_000
"""OpenAI takes this many tokens in a request, and no token is shorter than a byte."""


@block("ai-embed", plan="flowless.components.models.plan:plan_embed", network=True)
def ai_embed(
    connector: Model,
    text: Expr,
    model: Annotated[str, Setting(fixed=True, least=1)],
    dimensions: Annotated[int | None, Setting(least=1)] = None,
    result_var: Annotated[str, Setting(least=1)] = "embedding",
    input_type: Literal["document", "query"] = "document",
) -> Step:
    """Put a text's embedding in a variable.

    connector: A model's connector. Anthropic has no embeddings.
    text: A string, which gives a vector, or a list of strings, which gives a list of vectors.
    model: The embedding model. On Bedrock, one of Titan Text Embeddings or Cohere Embed.
    dimensions: The vector's length, for a model that lets you choose.
    resultVar: The variable.
    inputType: Whether the text is to be found, or to search with. Cohere's models on Bedrock need to know.
    """
    embed = connector.embed_queries if input_type == "query" else connector.embed

    def run(message: Message) -> None:
        given = text(message)
        texts = given if type(given) is list else [given]
        if not all(type(each) is str and each for each in texts):
            raise FlowError("text must give a string or a list of strings, none of them empty")
        vectors = []
        for batch in _batches(texts):
            vectors += embed(batch, model, dimensions, seconds_for(message))
        if len(vectors) != len(texts) or not all(map(_is_vector, vectors)):
            raise FlowError("the model did not give one vector of numbers for each text")
        if dimensions and (wrong := {len(vector) for vector in vectors} - {dimensions}):
            raise FlowError(f"the model gave {min(wrong)} dimensions, not {dimensions}")
        message.vars[result_var] = vectors if type(given) is list else vectors[0]

    return run


def _batches(texts: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    total = 0
    for text in texts:
        size = len(text.encode(errors="replace"))
        if batch and (len(batch) == _BATCH or total + size > _BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(text)
        total += size
    if batch:
        yield batch


def _is_vector(value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    return all((isinstance(x, float) or type(x) is int) and isfinite(x) for x in value)
