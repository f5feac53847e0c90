"""A service as bundles and a template, made without AWS access."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from flowless.aws.bundle.bundler import Bundle, bundle_keeper, bundle_service
from flowless.aws.stack import keeper
from flowless.aws.stack.functions import HANDLER
from flowless.aws.stack.metadata import Template
from flowless.aws.stack.naming import code_key
from flowless.aws.stack.template import render
from flowless.compiler import names
from flowless.compiler.service import Service
from flowless.language.problems import UserError


@dataclass
class Build:
    service: Service
    bundles: dict[str, Bundle]
    """By flow. That of the dead letters' keeper is among them, under a name that no flow has."""
    keys: dict[str, str]
    """Each bundle's key in the artifact bucket."""
    template: Template

    def write(self, folder: Path) -> dict[str, Any]:
        """Write the zips, `template.json` and `manifest.json`. Gives the manifest."""
        files = _file_names(list(self.bundles))
        settings = {flow: function.aws for flow, function in self.service.functions.items()}
        functions = {
            flow: {
                "zip": files[flow],
                "handler": HANDLER,
                "runtime": settings.get(flow, self.service.files.aws).runtime,
                "architecture": settings.get(flow, self.service.files.aws).architecture,
                "bytes": bundle.size,
                "key": self.keys[flow],
            }
            for flow, bundle in self.bundles.items()
        }
        manifest = {"version": 1, "functions": functions}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for flow, bundle in self.bundles.items():
                (folder / files[flow]).write_bytes(b"".join(bundle.chunks))
            for name, data in (("template.json", self.template), ("manifest.json", manifest)):
                (folder / name).write_bytes(to_json(data, indent=1, ensure_ascii=True) + b"\n")
        except OSError as error:
            raise UserError(f"cannot write {error.filename or folder}: {error.strerror}") from None
        return manifest


def build(service: Service, say: Callable[[str], None] = lambda text: None) -> Build:
    bundles = bundle_service(service, say)
    if name := keeper.bundle_name(service):
        bundles[name] = bundle_keeper(service.files.aws.runtime)
    keys = {flow: code_key(service.name, service.stage, bundle.digest) for flow, bundle in bundles.items()}
    return Build(service, bundles, keys, render(service, keys))


def _file_names(flows: list[str]) -> dict[str, str]:
    """`<flow>.zip`, unless that is no file name, or only letter case sets it apart from another."""
    uses = Counter(flow.casefold() for flow in flows)
    plain = {flow for flow in flows if re.fullmatch(r"\w[\w. -]{0,59}", flow) and uses[flow.casefold()] == 1}
    return {flow: f"{flow if flow in plain else names.readable_name(flow, limit=64)}.zip" for flow in flows}
