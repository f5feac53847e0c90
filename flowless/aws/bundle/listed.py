"""Picks from a project's list of libraries the ones that a function's own code needs."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from flowless.aws.bundle.libraries import installed
from flowless.aws.bundle.own_modules import IN_LAMBDA

_FOR_ITS_AUTHORS = re.compile(r"""extra\s*==\s*["'][\w.-]*(test|dev|doc|lint|typ|bench|check|cover)""")


def needed(listed: Iterable[str], imports: Iterable[str]) -> set[str]:
    """`imports` are dotted names that are not the project's. What is installed here says who gives each."""
    by_name: dict[str, list[str]] = {}
    for text in listed:
        by_name.setdefault(canonicalize_name(Requirement(text).name), []).append(text)
    names: set[str] = set()
    for module in imports:
        if module.partition(".")[0] not in {*sys.stdlib_module_names, *IN_LAMBDA, "flowless"}:
            names |= _distributions_of(module, by_name)
    # A library may load another by itself, as SQLAlchemy does a driver. Listing that one asks for it.
    while more := {each for name in names for each in _optional(name) if each in by_name} - names:
        names |= more
    return {text for name in names for text in by_name[name]}


def _distributions_of(module: str, listed: dict[str, list[str]]) -> set[str]:
    parts = module.split(".")
    prefixes = set(accumulate(parts, "{}.{}".format))
    namesakes: set[str] = set(map(canonicalize_name, prefixes))
    found = {name for name in listed if _modules(name) & prefixes or name in namesakes}
    # The name of a namespace, such as `google.cloud`, needs whatever is imported from it, and nothing more.
    if found or any(each.startswith(f"{module}.") for name in listed for each in _modules(name)):
        return found
    brought = {
        name
        for name, texts in listed.items()
        if any(_modules(each) & prefixes for text in texts for each in _brought(Requirement(text), set()))
    }
    # Only a library's files can tell that `bs4` is beautifulsoup4, so any whose files are unknown may be it.
    return brought or {name for name in listed if not _modules(name)}


@cache
def _modules(name: str) -> frozenset[str]:
    """The modules and packages in an installed library."""
    files = (found := installed(name)) and found.files
    code = (file.parts for file in files or () if file.suffix in (".py", ".so", ".pyd"))
    dotted = (".".join([*parts[:-1], parts[-1].partition(".")[0]]) for parts in code)
    return frozenset(each.removesuffix(".__init__") for each in dotted)


def _requirements(name: str) -> list[Requirement]:
    return list(map(Requirement, ((found := installed(name)) and found.requires) or ()))


def _brought(requirement: Requirement, seen: set[str]) -> Iterator[str]:
    """The libraries that are installed with it."""
    for other in _requirements(canonicalize_name(requirement.name)):
        extras = {"", *requirement.extras}
        applies = not other.marker or any(other.marker.evaluate({"extra": extra}) for extra in extras)
        if applies and (name := canonicalize_name(other.name)) not in seen:
            seen.add(name)
            yield name
            yield from _brought(other, seen)


@cache
def _optional(name: str) -> frozenset[str]:
    """The libraries that it needs or can use."""
    used = (each for each in _requirements(name) if not _FOR_ITS_AUTHORS.search(str(each.marker)))
    names = [canonicalize_name(each.name) for each in used]
    # psycopg2-binary stands in for psycopg2.
    return frozenset([*names, *(f"{each}-binary" for each in names)])
