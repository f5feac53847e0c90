"""A function's `env`: where its values come from, and keeping them out of what it prints."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    Redact = Callable[[str], str]


def read_stage(name: str) -> Any:
    """The names and settings of the stage, for a zip that serves every stage."""
    text = os.environ.get(name)
    if text is None:
        raise LookupError(f"this zip needs the variable {name}, which the template of its build sets")
    if text.startswith("{"):
        return json.loads(text)
    import zlib
    from binascii import a2b_base64

    text = zlib.decompress(a2b_base64(text)).decode()
    for variable, placeholder in json.loads(text).get("arns", {}).items():
        text = text.replace(json.dumps(placeholder), json.dumps(from_stack(variable, placeholder)))
    return json.loads(text)


def from_stack(name: str, placeholder: str) -> str:
    """A text with an ARN that CloudFormation has filled in. Local runs keep the placeholder."""
    return os.environ.get(name, placeholder)


def deployed_env(declared: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    """The values of the variables in a module's `CONFIG["env"]`, but for those with a `from`."""
    values = {
        name: environ.get(entry["key"], entry.get("default"))
        for name, entry in declared.items()
        if "from" not in entry
    }
    return {name: value for name, value in values.items() if value is not None}


def redactor(declared: Mapping[str, Any], *envs: Mapping[str, str]) -> Redact:
    """A function that masks the secrets of these envs in a text. Nothing is loaded until it is called."""
    # A value that the flow file holds is no secret.
    given = [
        (name, env[name], entry.get("secret", "from" in entry))
        for env in envs
        for name, entry in declared.items()
        if env.get(name) and entry.get("secret", env[name] != entry.get("default"))
    ]
    if not given:
        return str
    mask: Redact | None = None

    def redact(text: str) -> str:
        nonlocal mask
        if mask is None:
            from flowless.runtime.masking import is_secret, masker

            mask = masker(value for name, value, marked in given if is_secret(name, value, marked))
        return mask(text)

    return redact


def redact_within(value: Any, redact: Redact) -> Any:
    """A copy of a JSON value with its texts, keys and numbers masked."""
    if isinstance(value, dict):
        return {redact(str(key)): redact_within(member, redact) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [redact_within(member, redact) for member in value]
    masked = redact(text := str(value))
    return value if masked == text else masked


def without_secrets(error: Exception, redact: Redact) -> Exception:
    """The error, or a stand-in if it quotes a secret. Raise it `from None`."""
    masked = redact(text := str(error))
    return error if masked == text else ValueError(masked).with_traceback(error.__traceback__)
