"""Imports a project's own Python under a package name of its own, so that no two projects clash."""

from __future__ import annotations

import builtins
import os
import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from weakref import WeakKeyDictionary, finalize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

    from flowless.runtime.host import Host

BUNDLE_FOLDER = "project"
"""Holds the project's files in a zip. It is not on the import path, so they shadow nothing."""


class Project:
    """The modules under `folder`, as those of `package`. With `local`, they may be edited at any time."""

    def __init__(self, package: str, folder: str, local: bool) -> None:
        self.package = package
        self.folder = folder
        self.local = local
        self.top_names: set[str] = set()
        """What the project's code means by a plain `import name`."""
        self.builtins = {**vars(builtins), "__import__": self._import}
        sys.modules[package] = module_from_spec(ModuleSpec(package, None, is_package=True))
        _FINDER.projects[package] = self
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)

    def load(self, module: str) -> ModuleType:
        return import_module(f"{self.package}.{module}")

    def forget(self) -> None:
        del _FINDER.projects[self.package]
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == self.package]:
            del sys.modules[name]

    def place_of(self, error: BaseException) -> str:
        """`file:line` of the last of the project's lines that the error passed through, if any."""
        found = last_project_line(error)
        return f"{os.path.relpath(found[0], self.folder)}:{found[1]}" if found else ""

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.top_names:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


def last_project_line(error: BaseException) -> tuple[str, int] | None:
    """The last file and line of any project's code that the error passed through."""
    found, entry = None, error.__traceback__
    while entry:
        names = entry.tb_frame.f_globals
        if str(names.get("__name__")).partition(".")[0] in _FINDER.projects and "__file__" in names:
            found = names["__file__"], entry.tb_lineno
        entry = entry.tb_next
    return found


class _Loader(SourceFileLoader):
    project: Project

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self.project.builtins
        super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType | None:
        # Python's bytecode cache misses a second save within the same second.
        if self.project.local:
            return self.source_to_code(self.get_data(self.path), self.path)
        return super().get_code(fullname)


class _Finder:
    def __init__(self) -> None:
        self.projects: dict[str, Project] = {}

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, *parts = fullname.split(".")
        if (project := self.projects.get(package)) is None:
            return None
        base = os.path.join(project.folder, *parts)
        for file in filter(os.path.isfile, (os.path.join(base, "__init__.py"), f"{base}.py")):
            loader = _Loader(fullname, file)
            loader.project = project
            return spec_from_file_location(fullname, file, loader=loader)
        return ModuleSpec(fullname, None, is_package=True) if os.path.isdir(base) else None


_FINDER = _Finder()
_of_hosts: WeakKeyDictionary[Host, Project] = WeakKeyDictionary()
_next_number = partial(next, count(1))


def project_of(host: Host) -> Project:
    """Each function has its own copy of the modules, on a laptop as in Lambda."""
    if host not in _of_hosts:
        folder = host.folder if host.local else os.path.join(host.folder, BUNDLE_FOLDER)
        _of_hosts[host] = project = Project(f"flowless_project_{_next_number()}", folder, host.local)
        finalize(host, project.forget).atexit = False
    return _of_hosts[host]
