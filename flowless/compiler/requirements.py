"""Reads a project's list of libraries."""

from __future__ import annotations

import re
from pathlib import Path

from flowless.language.problems import LoadError, Position, Problems
from flowless.language.text_files import read_text


def read_requirements(path: Path, problems: Problems) -> list[str]:
    """The lines of a requirements.txt, if there is one. The bundle has flowless already."""
    if not path.is_file():
        return []
    # It takes 10 ms to import, and most services have no such file.
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        lines = read_text(path).split("\n")
    except LoadError as error:
        problems.extend(error.problems)
        return []
    found = []
    for number, line in enumerate(lines, 1):
        text = re.sub(r"(^|\s)(#|--hash=).*|\\$", "", line).strip()
        try:
            if text and Requirement(text).name.lower() != "flowless":
                found.append(text)
        except InvalidRequirement:
            problems.add(Position(str(path), number), "expected one requirement, such as name==1.2")
    return found
