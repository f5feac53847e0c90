"""The plans of the AI blocks and of the model connectors."""

from __future__ import annotations

import re
from typing import Any

from flowless.components.models import memory
from flowless.components.models.ai_agent import DECLINE, TOOL_VARIABLES
from flowless.components.models.interface import Model
from flowless.components.models.llm_anthropic import URL_VARIABLE
from flowless.components.models.llm_bedrock import COHERE, TITAN
from flowless.plugin import from_json
from flowless.plugin.http import locate
from flowless.plugin.planning import Site, Struct, in_stack, reads_of

_MODEL_ID = re.compile(r"[a-z0-9-]+\.[\w.:-]+")
_PROFILE_ID = re.compile(r"(?:[a-z]{2}|apac|global|us-gov)\.([a-z0-9-]+\.[a-z][\w.:-]*)")
_BEDROCK_ARN = re.compile(r"arn:[\w-]+:bedrock:[\w-]+:\d*:([\w-]+)/([\w.:/-]+)")


def plan_keyed(site: Site) -> None:
    settings = site.settings
    try:
        if url := site.known(settings.base_url):
            locate(url)
    except ValueError as error:
        site.problem(f'"baseURL" {error}', "baseURL")
    if not settings.api_key and not settings.base_url:
        site.problem(f'{site.use.type} needs "apiKey"')
    if isinstance(settings.api_key, str) and settings.api_key:
        site.warn("a key that is written here goes into the bundle; use ${NAME} and env:", "apiKey")


def plan_thinking(site: Site) -> None:
    plan_keyed(site)
    thinking, budget = site.settings.thinking, site.settings.thinking_budget
    if thinking == "budgeted" and not budget:
        site.problem('thinking: budgeted needs "thinkingBudget"', "thinking")
    elif budget and thinking not in (None, "budgeted"):
        site.warn('"thinkingBudget" has no effect without thinking: budgeted', "thinkingBudget")
        site.provide(thinking_budget=0)


def plan_anthropic(site: Site) -> None:
    plan_thinking(site)
    # Undeclared, it must not travel from someone's shell into a stack, where it would get the key.
    site.needs.env.add(URL_VARIABLE)
    site.needs.local_env.add(URL_VARIABLE)


def plan_mapping(site: Site) -> None:
    _plan_chat(site)
    site.provide(output_schema=_schema(site, site.settings.output_schema, "outputSchema"))


def plan_router(site: Site) -> None:
    _plan_chat(site)
    _check_names(site, site.settings.routes, "routes", {"default"})


def plan_retry(site: Site) -> None:
    _plan_chat(site)
    site.settings.process.returns = {"error"}
    if site.settings.max_attempts == 1:
        site.warn("the first run counts too, so the model is never asked; one repair takes 2", "maxAttempts")
    # To find its way back to this chain, a resumed run would have to ask the model again.
    if site.settings.error:
        site.settings.error.resumable = False


def plan_agent(site: Site) -> None:
    _plan_chat(site)
    if site.settings.default:
        site.settings.default.resumable = False
    tools, schemas = site.settings.tools or [], {}
    _check_names(site, tools, "tools", {"default", DECLINE} if site.settings.guardrail else {"default"})
    for index, tool in enumerate(tools):
        tool.process.returns = {"next", "error", "halt"}
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            site.problem("a tool's name has up to 64 letters, digits, _ and -", "tools", index, "name")
        if (schema := _schema(site, tool.input_schema, "tools", index, "inputSchema")) is not None:
            schemas[tool.name] = {"type": "object", **schema}
            if schemas[tool.name]["type"] != "object":
                site.problem('a tool\'s arguments have the type "object"', "tools", index, "inputSchema")
    site.provide(schemas=schemas)
    site.later(_plan_tool_variables)
    if site.settings.memory_thread_id:
        site.provide(new_memory=memory.Memory)
        site.needs.state.use_store(memory.SPACE, "read", "write")


def _plan_tool_variables(site: Site) -> None:
    """Only those that a flow reads are set, since they would travel with every message that a tool sends."""
    blocks = (block for flow in site.service.flows.values() for block in flow.walk())
    names = {read.path[0] for block in blocks for read in reads_of(block, site.service)}
    site.provide(tool_variables=[name for name in TOOL_VARIABLES if name in names])


def plan_embed(site: Site) -> None:
    connector, model = site.settings.connector, site.settings.model
    site.check_variable(site.settings.result_var, "resultVar")
    if connector.definition.factory.embed is Model.embed:
        site.problem(f"a connector of type {connector.type} has no embeddings", "connector")
    elif connector.type == "llm-bedrock":
        if TITAN not in model and COHERE not in model:
            site.problem(
                f"on Bedrock, this must be a {TITAN} or {COHERE} model; use aws-call for others", "model"
            )
        _grant_bedrock(site, model, "model")


def _plan_chat(site: Site) -> None:
    connector = site.settings.connector
    if connector.definition.factory.__module__.startswith("flowless.") and not connector.settings.model:
        # A suite that mocks the block needs none.
        reason = f'connector "{connector.name}" needs a "model" for {site.use.type}, unless it is mocked'
        site.needs.local_only.append((site.position("connector"), reason))
    elif connector.type == "llm-bedrock":
        _grant_bedrock(site, connector.settings.model, "connector")


def _check_names(site: Site, entries: list[Struct], key: str, reserved: set[str]) -> None:
    taken = set(reserved)
    for index, entry in enumerate(entries):
        if entry.name in taken:
            site.problem(f'the name "{entry.name}" is taken', key, index, "name")
        taken.add(entry.name)


def _schema(site: Site, written: Any, *keys: str | int) -> dict[str, Any] | None:
    if written is None or written == "":
        return None
    site.require("jsonschema")

    from flowless.components.models.schemas import check_schema, checker

    site.provide(checker=checker)
    try:
        schema = from_json(written) if isinstance(written, str) else written
        check_schema(schema)
    except ValueError as error:
        site.problem(f"this is not a JSON Schema: {error}", *keys)
        return None
    return dict(schema)


def _grant_bedrock(site: Site, model: str, key: str) -> None:
    settings = site.settings.connector.settings
    start = f"arn:{{partition}}:bedrock:{settings.region or '{region}'}"
    if arn := _BEDROCK_ARN.fullmatch(model):
        own, kind, name = model, arn[1], arn[2]
    elif _PROFILE_ID.fullmatch(model):
        own, kind, name = f"{start}:{{account}}:inference-profile/{model}", "inference-profile", model
    elif _MODEL_ID.fullmatch(model):
        own, kind, name = f"{start}::foundation-model/{model}", "foundation-model", model
    else:
        site.problem(f'"{model}" is not the id or ARN of a Bedrock model or inference profile', key)
        return
    # Each call is also checked against the account's default project, in the region that takes the call.
    region = own.split(":")[3]
    arns = [own, f"arn:{{partition}}:bedrock:{region}:{{account}}:project/default"]
    if kind.endswith("inference-profile"):
        behind = name.partition(".")[2] if kind == "inference-profile" else settings.foundation_model
        if not _MODEL_ID.fullmatch(behind):
            site.problem('an application inference profile needs its connector\'s "foundationModel"', key)
        # A profile sends each call to its model in one of several regions.
        arns.append(f"arn:{{partition}}:bedrock:*::foundation-model/{behind}")
    site.grant(["bedrock:InvokeModel"], [in_stack(each) for each in arns])
