"""What a template says about its service, for the commands that read a deployed stack."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from flowless.language.problems import UserError

Template = dict[str, Any]

VERSION = 1


def with_description(template: Template, description: dict[str, Any]) -> Template:
    # As text, since CloudFormation refuses nulls and would evaluate a user's key named Ref.
    text = json.dumps(description, separators=(",", ":"))
    digest = hashlib.sha256(json.dumps([template, text], sort_keys=True).encode()).hexdigest()
    return {**template, "Metadata": {"Flowless": {"Version": VERSION, "Digest": digest, "Description": text}}}


def redescribed(template: Template, **entries: Any) -> Template:
    """It keeps its digest, under which its history is stored."""
    changed = with_description(template, description_of(template) | entries)
    changed["Metadata"]["Flowless"]["Digest"] = digest_of(template)
    return changed


def description_of(template: Template) -> dict[str, Any]:
    """Empty for a template that flowless did not write."""
    own = (template.get("Metadata") or {}).get("Flowless")
    if not isinstance(own, dict):
        return {}
    if int(own["Version"]) > VERSION:
        raise UserError("a newer flowless deployed this stack; use that one")
    description: dict[str, Any] = json.loads(own["Description"])
    return description


def is_written(route: dict[str, Any]) -> bool:
    """False for a route that flowless added, to answer preflights or to refuse other methods."""
    return not (route.get("preflight") or route.get("fallback"))


def digest_of(template: Template) -> str:
    return str(template["Metadata"]["Flowless"]["Digest"])


def compact(template: Template) -> bytes:
    """As it is sent to CloudFormation."""
    return json.dumps(template, separators=(",", ":")).encode()
