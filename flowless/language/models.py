"""The entries of a flow file. Blocks and sources are checked later, against their definitions."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from flowless.language.entries import Entry, Raw, Text

REGION = r"[a-z]+(-[a-z]+)+-[0-9]+"
STAGE = r"[A-Za-z0-9][A-Za-z0-9-]*"


def matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


Name = Annotated[Text, matching(r"(?s).*\S.*", "must not be empty")]
EnvName = Annotated[
    str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "must be letters, digits and _, with no digit first")
]
Account = Annotated[Text, matching(r"[0-9]{12}", "must be 12 digits, an account's id")]
Region = Annotated[str, matching(REGION, "must be a region, such as eu-west-1")]
SecretSource = Annotated[
    str, matching(r"(ssm|secretsmanager):\S+", 'must be "ssm:/path" or "secretsmanager:name"')
]


class ServiceEntry(Entry):
    name: Name
    environment: Text = ""
    aws: Raw = None


class EnvEntry(Entry):
    name: EnvName
    default: Text | None = None
    required: bool = False
    source: SecretSource | None = Field(default=None, alias="from")
    secret: bool | None = None
    description: Text = ""


class TemplateEntry(Entry):
    resource: Name
    name: Name | None = Field(default=None, alias="as")
    content_type: Name | None = None


class ResourcesEntry(Entry):
    env: list[Text] = Field(default_factory=list)
    templates: Raw = None


class ComponentEntry(Entry):
    """A connector, or a processor: a block that flows reuse by name."""

    name: Name
    type: Name
    settings: Raw = None


class SourceEntry(Entry):
    type: Name | None = None
    connector: Name | None = None
    settings: Raw = None


class FlowEntry(Entry):
    name: Name
    description: Text = ""
    source: Raw = None
    process: Raw
    error: Raw = None
    workers: int | None = Field(default=None, ge=0)
    buffer: int | None = Field(default=None, ge=0)
    pool: int | None = Field(default=None, ge=0)
    aws: Raw = None


class FileEntry(Entry):
    include: Raw = None
    service: Raw = None
    env: Raw = None
    resources: Raw = None
    connectors: Raw = None
    processors: Raw = None
    flows: Raw = None
    queues: Raw = None
    aws: Raw = None
