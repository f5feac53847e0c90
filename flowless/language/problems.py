"""Mistakes in a user's files, each with its place."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple
from unicodedata import normalize


class Position(NamedTuple):
    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, order=True)
class Problem:
    at: Position
    message: str
    severity: str = "error"
    """error, warning or notice."""

    def __str__(self) -> str:
        label = "" if self.severity == "error" else f"{self.severity}: "
        return f"{self.at}: {label}{self.message}"


class UserError(Exception):
    """Something that the user can put right. The CLI prints it with no traceback."""


class LoadError(UserError):
    """A service has mistakes. `problems` lists them all."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class Problems:
    """Collects problems, so that one run reports them all."""

    def __init__(self) -> None:
        self._found: set[Problem] = set()
        self.count = 0
        """How many errors were added, repeats included."""

    def add(self, at: Position, message: str, severity: str = "error") -> None:
        self._found.add(Problem(at, message, severity))
        self.count += severity == "error"

    def extend(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.add(problem.at, problem.message, problem.severity)

    @property
    def all(self) -> list[Problem]:
        return sorted(self._found)

    def raise_errors(self) -> None:
        if self.count:
            raise LoadError(self._found)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(name: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The known name that is most like this one, if any is at least `cutoff` alike."""
    by_lower_case = {choice.lower(): choice for choice in known}
    typed = normalize("NFKC", name).lower()
    found = get_close_matches(typed, by_lower_case, n=1, cutoff=cutoff) or [
        each
        for each in get_close_matches(typed, by_lower_case, cutoff=cutoff - 0.1)
        if _is_small_slip(typed, each)
    ]
    return by_lower_case[found[0]] if found else None


def _is_small_slip(typed: str, name: str) -> bool:
    """A wrong letter, two that are swapped or a missing end, which in a short name count for too much."""
    wrong = sum(one != other for one, other in zip(typed, name, strict=False))
    return wrong == 0 or (wrong == 1 and len(typed) == len(name)) or sorted(typed) == sorted(name)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """`; did you mean "x"?` for the nearest known name, or nothing."""
    meant = nearest(name, known)
    return f'; did you mean "{meant}"?' if meant else ""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not one of the known ones."""
    choices = sorted(known)
    listing = f"; the choices are {', '.join(choices)}" if 0 < len(choices) <= 12 else ""
    return f'unknown {what} "{name}"{did_you_mean(name, choices) or listing}'
