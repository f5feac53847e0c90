"""Third-party libraries, as wheels for the function's platform, kept in the user's cache."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from itertools import accumulate
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from flowless.aws.bundle.archive import Archive
from flowless.aws.bundle.bytecode import Compiler
from flowless.aws.bundle.cache import CacheEntry
from flowless.aws.bundle.imports import imports_in
from flowless.aws.bundle.own_modules import IN_LAMBDA, POWERTOOLS
from flowless.language.problems import UserError

_PLATFORMS = {"x86_64": "x86_64-manylinux_2_34", "arm64": "aarch64-manylinux_2_34"}
_PROVIDED = IN_LAMBDA | {"flowless"}
"""Never installed, even where a library requires them."""
# They describe this machine's installation, with its paths.
_INSTALL_RECORDS = {"RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json"}


@cache
def distribution_of(package: str) -> str | None:
    """The installed distribution that gives a top-level package."""
    if installed(package):
        return package
    return next(iter(_distributions_by_package().get(package, ())), None)


def library_archive(
    requirements: Iterable[str],
    version: str,
    architecture: str,
    compiler: Compiler | None,
    powertools: frozenset[str] = frozenset(),
    limits: Iterable[str] = (),
) -> Archive:
    """With `powertools`, that library keeps only the modules that importing those names can load.

    `limits` are requirements that hold only for a library that something else brings in.
    """
    wanted = sorted(text for text in requirements if _name(Requirement(text)) not in _PROVIDED)
    if not wanted:
        return Archive()
    bounds = [re.sub(r"^([\w.-]+)\s*\[.*?\]", r"\1", text) for text in sorted(limits)]
    bounds = [text for text in bounds if _name(Requirement(text)) not in _PROVIDED]
    pins = [*_pins(wanted, bounds), *bounds]
    target = version, architecture, compiler and compiler.recipe
    cached = CacheEntry("libraries", wanted, pins, sorted(powertools), *target)
    if fields := cached.read():
        return Archive(*fields)
    with tempfile.TemporaryDirectory() as scratch:
        site = _install(wanted, pins, version, architecture, Path(scratch))
        if powertools:
            _prune(site, powertools)
        archive = _pack(site, compiler)
    cached.write((archive.chunks, archive.sizes))
    return archive


def _pins(wanted: list[str], bounds: list[str]) -> list[str]:
    """The versions that local runs use, of these libraries and theirs, wherever those fit."""
    versions: dict[str, str] = {}
    unfit = {
        _name(bound)
        for bound in map(Requirement, bounds)
        if (found := installed(_name(bound)))
        and (bound.url or not bound.specifier.contains(found.version, prereleases=True))
    }
    seen: set[Requirement] = set()
    waiting = list(map(Requirement, wanted))
    while waiting:
        requirement = waiting.pop()
        name = _name(requirement)
        if requirement in seen or name in _PROVIDED or not (found := installed(name)):
            continue
        seen.add(requirement)
        if requirement.url or not requirement.specifier.contains(found.version, prereleases=True):
            unfit.add(name)
            continue
        versions[name] = Version(found.version).public
        waiting += [
            needed
            for needed in map(Requirement, found.requires or ())
            if not needed.marker
            or any(needed.marker.evaluate({"extra": e}) for e in {"", *requirement.extras})
        ]
    return [f"{name}=={version}" for name, version in sorted(versions.items()) if name not in unfit]


def _install(wanted: list[str], pins: list[str], version: str, architecture: str, scratch: Path) -> Path:
    from uv import find_uv_bin

    (scratch / "pins.txt").write_text("\n".join(pins))
    (scratch / "never.txt").write_text("\n".join(f"{name}; sys_platform == 'none'" for name in _PROVIDED))
    command = [find_uv_bin(), "pip", "install", "--quiet", "--color=never", "--target=site"]
    command += ["--only-binary=:all:", "--constraint=pins.txt", "--override=never.txt"]
    command += [f"--python={sys.executable}", f"--python-version={version}"]
    command += [f"--python-platform={_PLATFORMS[architecture]}", "--", *wanted]
    # System certificates, so that an index behind a company's own authority works as it does for pip.
    environment = {"UV_NATIVE_TLS": "1", **os.environ}
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True)
    if done.returncode:
        raise UserError(
            f"cannot get wheels of {', '.join(wanted)} for Python {version} on Linux {architecture}:\n"
            + done.stderr.decode(errors="replace").rstrip()
        )
    return scratch / "site"


def _prune(site: Path, names: Iterable[str]) -> None:
    # Only a helper for pydantic models imports this part, which would bring in most of the rest.
    shutil.rmtree(site / POWERTOOLS / "event_handler")
    unreached, waiting = set((site / POWERTOOLS).rglob("*.py")), list(names)
    while waiting:
        for stem in accumulate(waiting.pop().split("."), "{}/{}".format):
            for path in unreached & {site / f"{stem}.py", site / stem / "__init__.py"}:
                unreached.remove(path)
                waiting += imports_in(path.read_bytes(), path.relative_to(site).as_posix())
    for path in unreached:
        path.unlink()


def _pack(target: Path, compiler: Compiler | None) -> Archive:
    paths = {path.relative_to(target).as_posix(): path for path in target.rglob("*") if path.is_file()}
    files = {name: path.read_bytes() for name, path in sorted(paths.items()) if _is_shipped(name)}
    executables = {name for name in files if paths[name].stat().st_mode & 0o100}
    if compiler:
        compiled = compiler.compile([source for source in files.items() if source[0].endswith(".py")])
        # As with pip, a file that does not compile is one that the library never imports.
        files |= {compiler.cache_path(name): pyc for (name, _), pyc in compiled if isinstance(pyc, bytes)}
    return Archive().extended(files, executables)


def _is_shipped(name: str) -> bool:
    top, _, rest = name.partition("/")
    is_record = top.endswith(".dist-info") and rest in _INSTALL_RECORDS
    return not (top in ("bin", "Scripts", ".lock", "flowless") or is_record or "__pycache__/" in name)


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


@cache
def installed(name: str) -> metadata.Distribution | None:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None


_distributions_by_package = cache(metadata.packages_distributions)
