"""Puts each function's files together."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property

from flowless.aws.bundle.archive import MAX_FILES, Member, zip_chunks
from flowless.aws.bundle.bytecode import Compiler, Source, find_compiler
from flowless.aws.bundle.cache import keep_module, packed_module
from flowless.aws.bundle.imports import imports_in, imports_in_own, own_source, reach
from flowless.compiler.service import MODULE_NAME, Function, Service
from flowless.language.problems import LoadError, Position, Problem, UserError
from flowless.package_data import data_path

MAX_UNZIPPED_BYTES = 250 * 1024 * 1024

_POWERTOOLS = "aws_lambda_powertools"
_POWERTOOLS_USED = [f"{_POWERTOOLS}.utilities.parameters"]


@dataclass
class Bundle:
    chunks: list[bytes]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(self.chunks)).hexdigest()

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks))


@dataclass
class _Contents:
    function: Function
    files: dict[str, bytes]
    requirements: frozenset[str]
    used: frozenset[str]
    """The only modules that it imports of a large library, if the project does not list that library."""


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
        bundles |= _bundle_all(functions, version, compiler)
    return {name: bundles[name] for name in service.functions}


def _bundle_all(functions: Iterable[Function], version: str, compiler: Compiler | None) -> dict[str, Bundle]:
    handler = data_path("templates/handler.py").read_bytes().replace(b"\r\n", b"\n")
    contents: list[_Contents] = []
    packed: dict[Source, list[Member]] = {}

    def gather(function: Function) -> list[Source]:
        """Gives the modules that are yet to be compiled."""
        contents.append(_contents(function, handler))
        new = []
        for source in contents[-1].files.items() - packed.keys():
            known = packed_module(source, compiler) if compiler and _is_own(source) else None
            packed[source] = known or [Member.of(*source)]
            new += [] if known else [source]
        return [source for source in sorted(new) if source[0].endswith(".py")]

    if compiler is None:
        for function in functions:
            gather(function)
    else:
        for source, pyc in compiler.compile(map(gather, functions)).items():
            if not isinstance(pyc, bytes):
                owner = next(content.function for content in contents if source in content.files.items())
                raise _broken(owner, source[0], pyc[0], f"Python {version} cannot compile this: {pyc[1]}")
            packed[source].append(Member.of(compiler.cache_path(source[0]), pyc))
            if _is_own(source):
                keep_module(source, compiler, packed[source])

    libraries = cache(_libraries)
    bundles = {}
    for content in contents:
        function = content.function
        members = [
            *libraries(content.requirements, content.used, version, function.aws.architecture, compiler),
            *(member for source in content.files.items() for member in packed[source]),
        ]
        _check_size(function, members)
        bundles[function.name] = Bundle(zip_chunks({member.name: member for member in members}.values()))
    return bundles


def _is_own(source: Source) -> bool:
    return source[0].startswith("flowless/")


def _contents(function: Function, handler: bytes) -> _Contents:
    needs = function.needs
    files = {"handler.py": handler, f"{MODULE_NAME}.py": function.source.encode()}
    names = needs.modules | imports_in_own(handler.decode()) | imports_in_own(function.source)
    for path, file in sorted(needs.files.items()):
        try:
            files[path] = file.read_bytes()
            if path.endswith(".py"):
                # Their libraries are those that the project lists.
                names |= {name for name in imports_in(files[path], path) if name.split(".")[0] == "flowless"}
        except OSError as error:
            raise UserError(f"cannot read {file}: {error.strerror}") from None
        except (SyntaxError, ValueError) as error:
            reason = getattr(error, "msg", str(error))
            raise _broken(function, path, getattr(error, "lineno", None) or 1, reason) from None

    paths, packages = reach(names)
    packages -= {path.split("/")[0].removesuffix(".py") for path in files}
    requirements = set(needs.requirements)
    for package in sorted(packages):
        from flowless.aws.bundle.libraries import distribution_of

        if distribution := distribution_of(package):
            requirements.add(distribution)
        elif not needs.requirements:
            raise UserError(
                f'flow "{function.name}" needs the package "{package}"; install it beside flowless'
            )
    is_listed = any("powertools" in requirement.lower() for requirement in needs.requirements)
    used = frozenset(() if is_listed or _POWERTOOLS not in packages else _POWERTOOLS_USED)
    files |= {path: own_source(path) for path in paths}
    return _Contents(function, files, frozenset(requirements), used)


def _libraries(
    wanted: frozenset[str], used: frozenset[str], version: str, architecture: str, compiler: Compiler | None
) -> list[Member]:
    if not wanted:
        return []
    # Most flows need no library, and importing what installs one is a twentieth of a build's time.
    from flowless.aws.bundle.libraries import library_members

    return library_members(wanted, used, version, architecture, compiler)


def _broken(function: Function, path: str, line: int, reason: str) -> LoadError:
    return LoadError([Problem(Position(str(function.needs.files.get(path, path)), line), reason)])


def _check_size(function: Function, members: list[Member]) -> None:
    size = sum(member.size for member in members)
    if size <= MAX_UNZIPPED_BYTES and len(members) <= MAX_FILES:
        return
    parts: dict[str, int] = {}
    for member in members:
        top = member.name.split("/")[0]
        parts[top] = parts.get(top, 0) + member.size
    largest = ", ".join(
        f"{top} ({parts[top] >> 20} MB)" for top in sorted(parts, key=lambda t: -parts[t])[:3]
    )
    raise UserError(
        f'flow "{function.name}" unzips to {size >> 20} MB in {len(members):,} files, and a function '
        f"may have {MAX_UNZIPPED_BYTES >> 20} MB in {MAX_FILES:,}. Its largest parts are {largest}"
    )
