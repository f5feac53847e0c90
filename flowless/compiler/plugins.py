"""Loads the definitions that installed packages and the project itself add."""

from __future__ import annotations

from flowless.compiler.registry import Registry
from flowless.compiler.site import Site
from flowless.language.loader import ServiceFiles
from flowless.language.problems import Problems


def load_plugins(files: ServiceFiles, problems: Problems) -> Registry:
    return Registry()


def bundle_plugin(site: Site) -> None:
    """Add a plugin's code and libraries to the needs of a function that uses it."""
