"""Finds a `python` block's function and the files that it needs, by reading the code, not running it."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from flowless.plugin.planning import Position, Site, did_you_mean, is_private, read_requirements, unknown
from flowless.plugin.project import BUNDLE_FOLDER

_IN_EVERY_FUNCTION = {*sys.stdlib_module_names, "boto3", "botocore", "flowless"}


def plan(site: Site, *, function: str, include: Sequence[str] | None) -> None:
    module, _, name = function.rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), name)) or module.endswith(".py"):
        site.problem('"function" is a module and a name, such as pricing.quote for pricing.py', "function")
        return
    code = _Code(site)
    file = code.file_of(module)
    if file is None:
        expected = code.root.joinpath(*module.split(".")).with_suffix(".py")
        site.service.files.files.append(expected)
        hint = did_you_mean(expected.stem, (path.stem for path in expected.parent.glob("*.py")))
        site.problem(f'there is no file "{module.replace(".", "/")}.py" in {code.root}{hint}', "function")
        return
    code.add_module(module)
    site.needs.project_modules.add(module)
    for index, pattern in enumerate(include or ()):
        code.include(pattern, index)
    if tree := code.trees.get(file):
        _check_function(site, tree, name)
    code.warn_of_unbundled_files()
    code.require_libraries()
    site.service.files.files += code.files
    site.needs.files.update({f"{BUNDLE_FOLDER}/{code.name_of(path)}": path for path in code.files})
    site.provide(top_names=tuple(sorted(code.top_names)), include=None)


class _Code:
    """The project's files that one function reaches."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.root = site.service.files.root
        self.files: set[Path] = set()
        self.trees: dict[Path, ast.Module] = {}
        self.top_names: set[str] = set()
        self._libraries: dict[str, Position] = {}
        self._private = {path.resolve() for path in site.service.files.env_files}

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def file_of(self, module: str) -> Path | None:
        base = self.root.joinpath(*module.split("."))
        return next(filter(Path.is_file, (base / "__init__.py", base.with_name(f"{base.name}.py"))), None)

    def add_module(self, module: str) -> bool:
        """With the packages that it is in. Whether any of them is the project's."""
        parts = module.split(".")
        files = [self.file_of(".".join(parts[: index + 1])) for index in range(len(parts))]
        for file in filter(None, files):
            if parts[0] not in sys.stdlib_module_names:
                self.top_names.add(parts[0])
            self._add(file)
        return any(files)

    def include(self, pattern: str, index: int) -> None:
        path = PurePosixPath(pattern)
        if not path.parts or path.is_absolute() or ".." in path.parts:
            self._site.problem(f'"{pattern}" must be a path inside {self.root}', "include", index)
            return
        matches = self.root.glob(
            "/".join(part if part == "**" else part.replace("**", "*") for part in path.parts)
        )
        found = [file for match in matches for file in self._shippable(match)]
        if not found:
            reason = "hidden files, env files and virtual environments are never bundled"
            self._site.problem(f'"{pattern}" matches no file to bundle; {reason}', "include", index)
        for file in found:
            self._add(file)

    def warn_of_unbundled_files(self) -> None:
        """Such code works on a laptop and fails once it is deployed."""
        for file, tree in self.trees.items():
            for node in ast.walk(tree):
                text = node.value if isinstance(node, ast.Constant) else None
                if not isinstance(text, str) or not _looks_like_file(text):
                    continue
                named = [path for path in (file.parent / text, self.root / text) if path.is_file()]
                if named and not self.files.intersection(named) and any(self._shippable(named[0])):
                    advice = (
                        f'"{self.name_of(named[0])}" is not bundled; list it under the block\'s "include"'
                    )
                    self._site.problems.add(_at(file, node), advice, "warning")

    def require_libraries(self) -> None:
        if not self._libraries:
            return
        listing = self.root / "requirements.txt"
        self._site.service.files.files.append(listing)
        requirements = read_requirements(listing, self._site.problems)
        self._site.needs.listed_requirements.update(requirements)
        for name, at in self._libraries.items() if not requirements else ():
            advice = f'"{name}" is no module of the project; list its library in {listing}'
            self._site.problems.add(at, advice, "warning")

    def _shippable(self, path: Path) -> Iterator[Path]:
        """The file, or those in the folder, without what is private or is not the project's."""
        if not path.resolve().is_relative_to(self.root.resolve()) or is_private(
            path, self.root, self._private
        ):
            return
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            for child in sorted(path.iterdir()):
                yield from self._shippable(child)

    def _add(self, file: Path) -> None:
        if file in self.files:
            return
        self.files.add(file)
        if file.suffix != ".py":
            return
        try:
            tree = self.trees[file] = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError) as error:
            at = Position(
                str(file), getattr(error, "lineno", 1) or 1, max(getattr(error, "offset", 1) or 1, 1)
            )
            self._site.problems.add(at, f"{type(error).__name__}: {getattr(error, 'msg', error)}")
            return
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self._follow([alias.name], _at(file, node))
            elif isinstance(node, ast.ImportFrom):
                package = file.relative_to(self.root).parts[: -node.level] if node.level else ()
                base = [*package, *filter(None, [node.module])]
                modules = [".".join([*base, alias.name]) for alias in node.names]
                self._follow(modules, None if node.level else _at(file, node))

    def _follow(self, modules: list[str], absolute_at: Position | None) -> None:
        top = modules[0].partition(".")[0]
        if absolute_at and top in _IN_EVERY_FUNCTION:
            return
        if not [module for module in modules if self.add_module(module)] and absolute_at:
            self._libraries.setdefault(top, absolute_at)


def _at(file: Path, node: ast.AST) -> Position:
    return Position(str(file), getattr(node, "lineno", 1), getattr(node, "col_offset", 0) + 1)


def _looks_like_file(text: str) -> bool:
    return len(text) < 200 and "." in text and text.isprintable() and text[0] != "/" and ".." not in text


def _check_function(site: Site, tree: ast.Module, name: str) -> None:
    functions = {
        node.name: node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    found = functions.get(name)
    if found is None:
        if not {name, "*", "__getattr__"} & set(_bound_names(tree)):
            site.problem(unknown("function", name, functions), "function")
    # A decorator may change what it takes.
    elif not found.decorator_list:
        args = site.settings.args
        signature = _signature(found.args)
        try:
            signature.bind(None) if args is None else signature.bind(**args)
        except TypeError as error:
            how = "the body as its one argument" if args is None else "these args"
            site.problem(f"{name}({ast.unparse(found.args)}) cannot take {how}: {error}", "args")


def _bound_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name


def _signature(args: ast.arguments) -> inspect.Signature:
    parameter = inspect.Parameter
    positional = [(arg, parameter.POSITIONAL_ONLY) for arg in args.posonlyargs] + [
        (arg, parameter.POSITIONAL_OR_KEYWORD) for arg in args.args
    ]
    defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults]
    declared = [
        *((arg, kind, default) for (arg, kind), default in zip(positional, defaults, strict=True)),
        (args.vararg, parameter.VAR_POSITIONAL, None),
        *((arg, parameter.KEYWORD_ONLY, d) for arg, d in zip(args.kwonlyargs, args.kw_defaults, strict=True)),
        (args.kwarg, parameter.VAR_KEYWORD, None),
    ]
    return inspect.Signature(
        [
            parameter(arg.arg, kind, default=default or parameter.empty)
            for arg, kind, default in declared
            if arg
        ]
    )
