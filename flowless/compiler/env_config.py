"""How a function finds the values of the variables that it reads."""

from __future__ import annotations

import re
from typing import Any

from flowless.language.env import Variable

# Lambda refuses some names, and others would change how Python or the AWS SDK behaves.
_UNSAFE_KEY = re.compile(
    r".|_.*|(AWS|LAMBDA|FLOWLESS|LD|LC|SSL|POWERTOOLS)_.*|PYTHON.*|PATH|HOME|TZ|LANG|TMPDIR|\w+_PROXY",
    re.IGNORECASE,
)


def env_config(variable: Variable) -> dict[str, Any]:
    """A variable's entry in `CONFIG["env"]`. `key` is its name in the function's environment."""
    name = variable.name
    entry: dict[str, Any] = {"key": f"FLOWLESS_ENV_{name}" if _UNSAFE_KEY.fullmatch(name) else name}
    if variable.secret is not None:
        entry["secret"] = variable.secret
    if variable.source:
        return {**entry, "from": variable.source}
    return entry if variable.default is None else {**entry, "default": variable.default}
