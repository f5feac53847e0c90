"""A function's `env`: where its values come from, and keeping them out of what it prints."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any


def deployed_env(declared: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    """The values of the variables in a module's `CONFIG["env"]`."""
    values = {name: environ.get(entry["key"], entry.get("default")) for name, entry in declared.items()}
    return {name: value for name, value in values.items() if value is not None}


def redactor(declared: Mapping[str, Any], env: Mapping[str, str]) -> Callable[[str], str]:
    """A function that masks the values of secrets in a text."""
    secrets = [env[name] for name, entry in declared.items() if entry.get("from") and env.get(name)]

    def redact(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "***")
        return text

    return redact
