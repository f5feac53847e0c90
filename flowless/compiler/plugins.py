"""Loads the definitions that installed packages and the project itself add."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from flowless.cel.code import is_name
from flowless.compiler.own_clients import confine
from flowless.compiler.private_files import is_private
from flowless.compiler.requirements import read_requirements
from flowless.compiler.shapes import parameters_of
from flowless.language.problems import Position, Problems
from flowless.runtime.definitions import Definition
from flowless.runtime.project import Project, last_project_line

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from flowless.language.loader import ServiceFiles

ENTRY_POINTS = "flowless.plugins"
FOLDER = "plugins"
_PROJECT_PACKAGE = "flowless_plugins_"


@dataclass
class Plugin:
    """Definitions, with what a function that uses one must bundle."""

    definitions: list[Definition]
    files: dict[str, Path]
    requirements: list[str]
    shares_list: bool = False
    """Whether those are the whole service's, of which it needs only what it imports."""


def is_native(path: str) -> bool:
    return bool(re.search(r"\.(so(\.[0-9]+)*|pyd|dylib)$", path))


def definitions_in(module: ModuleType) -> Iterator[Definition]:
    for value in list(vars(module).values()):
        definition = getattr(value, "__dict__", {}).get("__flowless__") if callable(value) else None
        if isinstance(definition, Definition) and definition.factory is value:
            yield definition


def installed_plugins(at: Position, problems: Problems) -> list[Plugin]:
    from importlib.metadata import entry_points

    found = (_installed(entry, at, problems) for entry in entry_points(group=ENTRY_POINTS))
    return [plugin for plugin in found if plugin]


def project_plugin(files: ServiceFiles, problems: Problems) -> Plugin | None:
    """The modules in the `plugins` folder beside the flow files."""
    folder = files.root / FOLDER
    contents = _files_under(folder, {path.resolve() for path in files.env_files}) if folder.is_dir() else {}
    modules = [
        name.removesuffix("/__init__.py").removesuffix(".py")
        for name in contents
        if name.endswith(".py") and not name.startswith("_") and "/" not in name.removesuffix("/__init__.py")
    ]
    if not modules:
        return None
    files.files += contents.values()
    # Named by content, so that services in one process do not clash and an edit is seen at once.
    digest = hashlib.sha256(repr([(name, path.read_bytes()) for name, path in contents.items()]).encode())
    package = _PROJECT_PACKAGE + digest.hexdigest()[:10]
    Project(package, str(folder), local=True)
    confine(package)
    definitions: list[Definition] = []
    for name in modules:
        at = Position(str(folder / f"{name}.py"))
        definitions += _definitions(lambda: import_module(f"{package}.{name}"), at, problems)  # noqa: B023
    listed = [
        path for path in (folder / "requirements.txt", files.root / "requirements.txt") if path.is_file()
    ]
    return Plugin(
        definitions,
        {f"{package}/{name}": path for name, path in contents.items()},
        read_requirements(listed[0], problems) if listed else [],
        shares_list=not (folder / "requirements.txt").is_file(),
    )


def _installed(entry: EntryPoint, at: Position, problems: Problems) -> Plugin | None:
    from packaging.requirements import Requirement

    package = entry.module.partition(".")[0]
    confine(package)
    definitions = _definitions(lambda: import_module(entry.module), at, problems, f'plugin "{entry.name}": ')
    if not definitions:
        return None
    top = sys.modules[package]
    files = {
        f"{package}/{name}": path
        for folder in getattr(top, "__path__", ())
        for name, path in _files_under(Path(folder)).items()
    } or {Path(str(top.__file__)).name: Path(str(top.__file__))}
    # Compiled modules, and the libraries that they link to, often lie beside the package.
    for file in (entry.dist and entry.dist.files) or ():
        if is_native(file.name) and ".." not in file.parts:
            files[file.as_posix()] = Path(file.locate())
    wanted = map(Requirement, (entry.dist and entry.dist.requires) or ())
    requirements = [str(r) for r in wanted if r.name.lower() != "flowless" and "extra" not in str(r.marker)]
    return Plugin(definitions, files, requirements)


def _definitions(
    load: Callable[[], ModuleType], at: Position, problems: Problems, who: str = ""
) -> list[Definition]:
    try:
        found = [d for d in definitions_in(load()) if not d.factory.__module__.startswith("flowless.")]
        for definition in found:
            _check_importable(definition.factory)
            parameters_of(definition.factory)
    except Exception as error:
        hint = ""
        if isinstance(error, ModuleNotFoundError):
            hint = "; install it and list it in requirements.txt, or import a sibling as `from . import x`"
        problems.add(place_of(error, at), f"{who}{type(error).__name__}: {error}{hint}")
        return []
    return found


def _check_importable(factory: Callable[..., Any]) -> None:
    """A flow's module gets it with an import statement."""
    if odd := [part for part in factory.__module__.split(".") if not is_name(part)]:
        raise ImportError(f'no import statement can name "{odd[0]}"; rename it, with letters, digits and _')
    if getattr(sys.modules[factory.__module__], factory.__name__, None) is not factory:
        raise ImportError(f"{factory.__qualname__} must be defined at the top level of its module")


def place_of(error: Exception, otherwise: Position) -> Position:
    """The last line of a project's plugin that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return Position(error.filename, error.lineno or 1, error.offset or 1)
    found = last_project_line(error)
    return Position(*found) if found else otherwise


def _files_under(folder: Path, env_files: Container[Path] = ()) -> dict[str, Path]:
    return {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not is_private(path, folder, env_files)
    }
