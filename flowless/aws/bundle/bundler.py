"""Puts each function's files together."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from flowless.aws.bundle.archive import Archive
from flowless.aws.bundle.bytecode import Compiler, Failure, Source, find_compiler
from flowless.aws.bundle.imports import imports_by_name, imports_in
from flowless.aws.bundle.own_modules import powertools_names, reach, with_modules
from flowless.compiler.plugins import is_native
from flowless.compiler.service import MODULE_NAME, Function, Service
from flowless.language.problems import LoadError, Position, Problem, UserError
from flowless.package_data import data_path
from flowless.runtime.project import BUNDLE_FOLDER

MAX_UNZIPPED_BYTES = 250 * 1024 * 1024


@dataclass
class Bundle:
    chunks: tuple[bytes, ...]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(self.chunks)).hexdigest()

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks))


class _Contents(NamedTuple):
    function: Function
    generated: Source
    files: tuple[Source, ...]
    """Of the project, and of plugins."""
    modules: frozenset[str]
    requirements: frozenset[str]
    powertools: frozenset[str]
    """The only names of Powertools that it can import. Empty if that is not known."""
    unused: frozenset[str]
    """The rest of the project's list, which may pin the libraries that those bring in."""


def bundle_service(service: Service, say: Callable[[str], None]) -> dict[str, Bundle]:
    """By flow."""
    bundles: dict[str, Bundle] = {}
    for runtime in sorted({function.aws.runtime for function in service.functions.values()}):
        version = runtime.removeprefix("python")
        compiler = find_compiler(version)
        if compiler is None:
            say(
                f"warning: no Python {version} was found, so the bundles have no bytecode and start more "
                f"slowly; `uv python install {version}` or `pyenv install {version}` gets one"
            )
        functions = [function for function in service.functions.values() if function.aws.runtime == runtime]
        bundles |= _Packer(version, compiler).bundles(functions)
    return {name: bundles[name] for name in service.functions}


def bundle_keeper(runtime: str) -> Bundle:
    """Of the function that keeps dead letters. It needs no library."""
    handler = _handler("keeper.py")
    modules, _ = reach(imports_in(handler[1], handler[0]))
    compiler = find_compiler(runtime.removeprefix("python"))
    return Bundle(with_modules(Archive(), frozenset(modules), compiler).extended(dict([handler])).chunks)


def _handler(template: str) -> Source:
    return "handler.py", data_path(f"templates/{template}").read_bytes().replace(b"\r\n", b"\n")


class _Packer:
    """Stacks each zip's layers: libraries, flowless's modules, the project's files, and the flow."""

    def __init__(self, version: str, compiler: Compiler | None) -> None:
        self._version = version
        self._compiler = compiler
        self._bytecode: dict[Source, bytes | Failure] = {}
        self._compiling: Iterator[tuple[Source, bytes | Failure]] = iter(())

    def bundles(self, functions: list[Function]) -> dict[str, Bundle]:
        handler = _handler("handler.py")
        always = imports_in(handler[1], handler[0]) - {MODULE_NAME}
        contents = [_contents(function, always) for function in functions]
        if self._compiler:
            sources = [s for content in contents for s in (*content.files, handler, content.generated)]
            self._compiling = self._compiler.compile([s for s in dict.fromkeys(sources) if _is_python(s)])

        # Functions that need the same layers share them.
        libraries, add_modules, add_files = cache(self._libraries), cache(with_modules), cache(self._add)
        bundles = {}
        for function, generated, files, modules, requirements, powertools, unused in contents:
            below = libraries(requirements, function.aws.architecture, powertools, unused)
            archive = add_modules(below, modules, self._compiler)
            try:
                archive = self._add(add_files(archive, files), (handler, generated))
            except SyntaxError as error:
                raise _broken(function, str(error.filename), error) from None
            _check_size(function, archive)
            bundles[function.name] = Bundle(archive.chunks)
        return bundles

    def _add(self, below: Archive, sources: tuple[Source, ...]) -> Archive:
        files = dict(sources)
        for source in sources:
            if self._compiler and _is_python(source):
                while source not in self._bytecode:
                    self._bytecode.update([next(self._compiling)])
                if not isinstance(pyc := self._bytecode[source], bytes):
                    reason = f"Python {self._version} cannot compile this: {pyc[1]}"
                    raise SyntaxError(reason, (source[0], pyc[0], None, None))
                files[self._compiler.cache_path(source[0])] = pyc
        return below.extended(files)

    def _libraries(
        self, wanted: frozenset[str], architecture: str, powertools: frozenset[str], limits: frozenset[str]
    ) -> Archive:
        if not wanted:
            return Archive()
        # Most flows need no library, and importing what installs one is a twentieth of a build's time.
        from flowless.aws.bundle.libraries import library_archive

        return library_archive(wanted, self._version, architecture, self._compiler, powertools, limits)


def _is_python(source: Source) -> bool:
    return source[0].endswith(".py")


def _contents(function: Function, always: set[str]) -> _Contents:
    needs = function.needs
    files: dict[str, bytes] = {}
    imported: set[str] = set()
    names = always | function.module.imports
    for path, file in sorted(needs.files.items()):
        try:
            files[path] = file.read_bytes()
            if path.endswith(".py"):
                imported |= imports_in(files[path], path) | imports_by_name(files[path])
        except OSError as error:
            raise UserError(f"cannot read {file}: {error.strerror}") from None
        except (SyntaxError, ValueError) as error:
            raise _broken(function, path, error) from None

    paths, packages = reach(names | {name for name in imported if name.split(".")[0] == "flowless"})
    packages -= {path.split("/")[0].removesuffix(".py") for path in files}
    requirements = set(needs.requirements)
    if needs.listed_requirements:
        from flowless.aws.bundle.listed import needed

        own = {path.removeprefix(f"{BUNDLE_FOLDER}/").split("/")[0].removesuffix(".py") for path in files}
        outside = (name for name in imported if name.split(".")[0] not in {BUNDLE_FOLDER, *own})
        requirements |= needed(needs.listed_requirements, outside)
    if any(map(is_native, files)):
        from flowless.aws.bundle.native import fit_to_platform

        files, wheels = fit_to_platform(function, files)
        requirements |= wheels
    for package in sorted(packages):
        from flowless.aws.bundle.libraries import distribution_of

        if distribution := distribution_of(package):
            requirements.add(distribution)
        elif not (needs.requirements or needs.listed_requirements):
            raise UserError(
                f'flow "{function.name}" needs the package "{package}"; install it beside flowless'
            )
    generated = (f"{MODULE_NAME}.py", function.source.encode())
    unused = frozenset(needs.listed_requirements - requirements)
    has_other_code = needs.requirements or function.aws.layers or any(map(_is_python, files.items()))
    powertools = powertools_names(() if has_other_code else paths)
    return _Contents(
        function,
        generated,
        tuple(files.items()),
        frozenset(paths),
        frozenset(requirements),
        powertools,
        unused,
    )


def _broken(function: Function, path: str, error: Exception) -> LoadError:
    at = Position(str(function.needs.files.get(path, path)), getattr(error, "lineno", None) or 1)
    return LoadError([Problem(at, getattr(error, "msg", str(error)))])


def _check_size(function: Function, archive: Archive) -> None:
    if (total := sum(archive.sizes.values())) <= MAX_UNZIPPED_BYTES:
        return
    parts: Counter[str] = Counter()
    for name, size in archive.sizes.items():
        parts[name.split("/")[0]] += size
    largest = ", ".join(f"{top} ({size >> 20} MB)" for top, size in parts.most_common(3))
    raise UserError(
        f'flow "{function.name}" unzips to {total >> 20} MB, and a function may have '
        f"{MAX_UNZIPPED_BYTES >> 20} MB. Its largest parts are {largest}"
    )
