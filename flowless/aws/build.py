"""A service as bundles and a template, made without AWS access."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from flowless.aws.bundle.bundler import Bundle, bundle_keeper, bundle_service
from flowless.aws.stack import keeper
from flowless.aws.stack.metadata import Template
from flowless.aws.stack.naming import code_key
from flowless.aws.stack.template import render
from flowless.compiler.service import Service


@dataclass
class Build:
    service: Service
    bundles: dict[str, Bundle]
    """By flow. That of the dead letters' keeper is among them, under a name that no flow has."""
    keys: dict[str, str]
    """Each bundle's key in the artifact bucket."""
    template: Template


def build(service: Service, say: Callable[[str], None] = lambda text: None) -> Build:
    bundles = bundle_service(service, say)
    if name := keeper.bundle_name(service):
        bundles[name] = bundle_keeper(service.files.aws.runtime)
    return with_bundles(service, bundles)


def with_bundles(service: Service, bundles: dict[str, Bundle]) -> Build:
    keys = {flow: code_key(service.name, service.stage, bundle.digest) for flow, bundle in bundles.items()}
    return Build(service, bundles, keys, render(service, keys))
