from __future__ import annotations

import time
from contextvars import ContextVar
from functools import cached_property
from math import floor, log2

from flowless.components.models.interface import (
    CUT_OFF,
    FINISHED,
    REFUSED,
    Model,
    Reply,
    ToolCall,
    no_model,
    too_slow,
)
from flowless.plugin import Duration, FlowError, Host, Setting, connector, from_json, to_json
from flowless.plugin.aws import Aws, flow_error, region_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Annotated, Any

    from flowless.components.models.interface import Tool, Turn

TITAN, COHERE = "amazon.titan-embed-text", "cohere.embed"
"""The families of embedding models whose request formats are known here."""

_TWO_MINUTES = Duration(120)
_COHERE_BATCH = 96
_ENDINGS = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), CUT_OFF),
    **dict.fromkeys(("guardrail_intervened", "content_filtered"), REFUSED),
}
_until: ContextVar[float | None] = ContextVar("until", default=None)
"""When this thread's call must end, with all of the SDK's attempts."""


@connector("llm-bedrock")
class Bedrock(Model):
    """Amazon Bedrock's Converse API. It needs no key: the function's role is granted the models that it uses.

    ```yaml
    connectors:
      - {name: model, type: llm-bedrock, settings: {model: "us.amazon.nova-lite-v1:0"}}
    ```

    The role gets `bedrock:InvokeModel` on the named model and on the account's default project. For an
    inference profile, it gets the profile, and the profile's model in every region. A call has the AWS SDK's
    three attempts.

    An account's first call of a model that is sold through AWS Marketplace subscribes to it, which the
    function's role may not do. Have someone who may subscribe call the model once, for example in Bedrock's
    console.

    Local runs never call Bedrock. Mock the block, set `localEndpoint`, or use `invoke --remote`.

    model: The id or ARN of a model or of an inference profile. Only `ai-embed` does without.
    foundationModel: The id of the model behind an application inference profile, which the role needs too.
    region: By default, the function's.
    maxTokens: The most that an answer may have, unless its block says otherwise.
    timeout: For one call, which also ends with its run.
    localEndpoint: A stand-in for Bedrock that local runs call, with dummy credentials. They never reach AWS.
    """

    def __init__(
        self,
        host: Host,
        model: Annotated[str, Setting(fixed=True)] = "",
        foundation_model: Annotated[str, Setting(fixed=True)] = "",
        region: Annotated[str, Setting(fixed=True)] = "",
        max_tokens: Annotated[int, Setting(least=1)] = 4096,
        timeout: Annotated[Duration, Setting(least=0.001)] = _TWO_MINUTES,
        local_endpoint: str = "",
    ) -> None:
        self._host = host
        self._model = model
        self._region = region
        self._max_tokens = max_tokens
        self._timeout = timeout
        self._local_endpoint = local_endpoint

    @cached_property
    def _aws(self) -> Aws:
        if not self._host.local:
            return self._host.aws
        if not self._local_endpoint:
            raise FlowError(
                'a local run does not call Bedrock; mock this block, give its connector a "localEndpoint", '
                "or deploy the flow and use invoke --remote"
            )
        return self._host.aws_at(self._local_endpoint)

    def _call(self, operation: str, model: str, until: float, **request: Any) -> Any:
        if not model:
            raise no_model()
        aws = self._aws
        region = region_of(model) or self._region
        wait = min(self._timeout, _rounded_down(until - time.monotonic()))
        before = _until.set(time.monotonic() + wait)
        try:
            # The SDK can hang after a timeout in its midst, and here each call ends in time by itself.
            with self._host.shield:
                client = aws.shared(_client, region, wait)
                return getattr(client, operation)(modelId=model, **request)
        except Exception as cause:
            raise flow_error(cause) from cause
        finally:
            _until.reset(before)

    def chat(
        self,
        system: str,
        turns: Sequence[Turn],
        tools: Sequence[Tool],
        max_tokens: int | None,
        seconds: float,
    ) -> Reply:
        request: dict[str, Any] = {
            "system": [{"text": system}],
            "messages": [_message(turn) for turn in turns],
            "inferenceConfig": {"maxTokens": max_tokens or self._max_tokens},
        }
        if tools:
            request["toolConfig"] = {"tools": [_specification(tool) for tool in tools]}
        answer = self._call("converse", self._model, time.monotonic() + seconds, **request)
        if answer["stopReason"].startswith("malformed"):
            raise FlowError(f"the model's answer could not be read: {answer['stopReason']}")
        parts = answer["output"]["message"]["content"]
        uses = [part["toolUse"] for part in parts if "toolUse" in part]
        return Reply(
            "".join(part.get("text", "") for part in parts),
            [ToolCall(use["toolUseId"], use["name"], to_json(use["input"])) for use in uses],
            _ENDINGS.get(answer["stopReason"], FINISHED),
            # Bedrock gives blank text beside a call, and refuses to take it back.
            [part for part in parts if part.get("text", "-").strip()],
        )

    def embed(
        self, texts: list[str], model: str, dimensions: int | None, seconds: float
    ) -> list[list[float]]:
        return self._embed(texts, model, dimensions, seconds, "search_document")

    def embed_queries(
        self, texts: list[str], model: str, dimensions: int | None, seconds: float
    ) -> list[list[float]]:
        return self._embed(texts, model, dimensions, seconds, "search_query")

    def _embed(
        self, texts: list[str], model: str, dimensions: int | None, seconds: float, input_type: str
    ) -> list[list[float]]:
        until = time.monotonic() + seconds

        def invoke(request: dict[str, Any], size_key: str) -> Any:
            body = to_json(request | ({size_key: dimensions} if dimensions else {}))
            answer = self._call("invoke_model", model, until, body=body, contentType="application/json")
            return from_json(answer["body"].read().decode())

        if TITAN in model:
            return [invoke({"inputText": text}, "dimensions")["embedding"] for text in texts]
        vectors = []
        for start in range(0, len(texts), _COHERE_BATCH):
            request = {"texts": texts[start : start + _COHERE_BATCH], "embedding_types": ["float"]}
            answer = invoke({**request, "input_type": input_type}, "output_dimension")
            vectors += answer["embeddings"]["float"]
        return vectors


def _client(aws: Aws, region: str, timeout: float) -> Any:
    client = aws.client("bedrock-runtime", region, read_timeout=timeout)
    client.meta.events.register("needs-retry", _stop_if_late)
    return client


def _rounded_down(seconds: float) -> float:
    """By a twelfth at most. Lambda's botocore has one timeout for each client, so few values must do."""
    return float(2 ** (floor(8 * log2(max(seconds, 0.01))) / 8))


def _stop_if_late(caught_exception: Exception | None, **_: Any) -> None:
    if caught_exception and (until := _until.get()) and time.monotonic() >= until:
        raise too_slow()


def _specification(tool: Tool) -> dict[str, Any]:
    described = {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.schema}}
    return {"toolSpec": described}


def _message(turn: Turn) -> dict[str, Any]:
    if isinstance(turn, str):
        return {"role": "user", "content": [{"text": turn}]}
    if isinstance(turn, Reply):
        return {"role": "assistant", "content": turn.native or [{"text": turn.text}]}
    # Only some models take a result's `status`, and a failure's text says what it is.
    results = [{"toolResult": {"toolUseId": each.id, "content": [{"text": each.text}]}} for each in turn]
    return {"role": "user", "content": results}
