"""Leaves out of flowless's own modules what no function reads: a tenth of a small bundle."""

from __future__ import annotations

import re

# The formatter keeps these modules regular, and parsing them all would double the time of a small build.
_UNREAD = re.compile(
    r'''(?m)^(?P<indent>\ *+)(?: (?P<docstring>"""(?s:.*?)""")$ | (?P<comment>\#.*) )
    | ^(?P<for_types>if\ TYPE_CHECKING:(?:\n(?:\ .*)?$)*)''',
    re.VERBOSE,
)


def slim(source: str) -> str:
    """Without docstrings, comment lines and what only a type checker runs. Every line keeps its number."""
    return _UNREAD.sub(_blank, source)


def _blank(found: re.Match[str]) -> str:
    line_ends = "\n" * found[0].count("\n")
    if found["for_types"]:
        return f"if TYPE_CHECKING: pass{line_ends}"
    # A docstring may be a body's only statement.
    return f'{found["indent"]}""{line_ends}' if found["docstring"] else ""
