"""How a function finds the values of the variables that it reads."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from flowless.language.env import Environment, Variable
from flowless.runtime.env import redactor

# Lambda refuses some names, and others would change how Python or the AWS SDK behaves.
_UNSAFE_KEY = re.compile(
    r".|_.*|(AWS|LAMBDA|FLOWLESS|LD|LC|SSL|POWERTOOLS)_.*|PYTHON.*|PATH|HOME|TZ|LANG|TMPDIR|\w+_PROXY",
    re.IGNORECASE,
)


def redactor_of(env: Environment) -> Callable[[str], str]:
    """Masks those secrets of a whole service whose values this machine has."""
    return redactor({name: env_config(variable) for name, variable in env.variables.items()}, env.values)


def env_config(variable: Variable) -> dict[str, Any]:
    """A variable's entry in `CONFIG["env"]`. `key` is its name in the function's environment."""
    name = variable.name
    entry: dict[str, Any] = {"key": f"FLOWLESS_ENV_{name}" if _UNSAFE_KEY.fullmatch(name) else name}
    if variable.secret is not None:
        entry["secret"] = variable.secret
    if variable.source:
        return {**entry, "from": variable.source}
    return entry if variable.default is None else {**entry, "default": variable.default}
