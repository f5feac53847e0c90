"""Third-party libraries, as wheels for the function's platform, kept in the user's cache."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from flowless.aws.bundle.archive import Member, members_in, zip_chunks
from flowless.aws.bundle.bytecode import Compiler
from flowless.aws.bundle.cache import cache_path
from flowless.aws.bundle.imports import IN_LAMBDA, reach_among
from flowless.language.problems import UserError

_PLATFORMS = {"x86_64": "x86_64-manylinux_2_34", "arm64": "aarch64-manylinux_2_34"}
# They describe this machine's installation, with its paths.
_INSTALL_RECORDS = {"RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json"}


@cache
def distribution_of(package: str) -> str | None:
    """The installed distribution that gives a top-level package."""
    if _installed(package):
        return package
    return next(iter(_distributions_by_package().get(package, ())), None)


def library_members(
    requirements: Iterable[str],
    used: Collection[str],
    version: str,
    architecture: str,
    compiler: Compiler | None,
) -> list[Member]:
    """Of the packages that the `used` modules are in, only what those modules reach is kept."""
    wanted = sorted(text for text in requirements if _name(Requirement(text)) not in IN_LAMBDA)
    if not wanted:
        return []
    pins = _pins(wanted)
    cached = cache_path(
        "libraries", wanted, sorted(used), pins, version, architecture, compiler and compiler.recipe
    )
    folder = cached.parent
    try:
        if not cached.is_file():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                target = _install(wanted, pins, version, architecture, Path(scratch))
                packed = Path(scratch, "libraries.zip")
                packed.write_bytes(b"".join(zip_chunks(_pack(target, used, compiler))))
                packed.replace(cached)
        return members_in(cached.read_bytes())
    except OSError as error:
        raise UserError(
            f"cannot keep libraries in {folder}: {error.strerror}; set FLOWLESS_CACHE_DIR to another folder"
        ) from None


def _pins(wanted: list[str]) -> list[str]:
    """The versions that local runs use, of these libraries and theirs, wherever those fit."""
    versions: dict[str, str] = {}
    unfit: set[str] = set()
    seen: set[Requirement] = set()
    waiting = list(map(Requirement, wanted))
    while waiting:
        requirement = waiting.pop()
        name = _name(requirement)
        if requirement in seen or name in IN_LAMBDA or not (installed := _installed(name)):
            continue
        seen.add(requirement)
        if requirement.url or not requirement.specifier.contains(installed.version, prereleases=True):
            unfit.add(name)
            continue
        versions[name] = Version(installed.version).public
        waiting += [
            needed
            for needed in map(Requirement, installed.requires or ())
            if not needed.marker
            or any(needed.marker.evaluate({"extra": e}) for e in {"", *requirement.extras})
        ]
    return [f"{name}=={version}" for name, version in sorted(versions.items()) if name not in unfit]


def _install(wanted: list[str], pins: list[str], version: str, architecture: str, scratch: Path) -> Path:
    from uv import find_uv_bin

    (scratch / "pins.txt").write_text("\n".join(pins))
    (scratch / "never.txt").write_text("\n".join(f"{name}; sys_platform == 'none'" for name in IN_LAMBDA))
    command = [
        *(
            find_uv_bin(),
            "pip",
            "install",
            "--quiet",
            "--color=never",
            "--target=site",
            "--only-binary=:all:",
        ),
        *(f"--python={sys.executable}", f"--python-version={version}"),
        *(f"--python-platform={_PLATFORMS[architecture]}", "--constraint=pins.txt", "--override=never.txt"),
        *("--", *wanted),
    ]
    # System certificates, so that an index behind a company's own authority works as it does for pip.
    environment = {"UV_NATIVE_TLS": "1", **os.environ}
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True)
    if done.returncode:
        raise UserError(
            f"cannot get wheels of {', '.join(wanted)} for Python {version} on Linux {architecture}:\n"
            + done.stderr.decode(errors="replace").rstrip()
        )
    return scratch / "site"


def _pack(target: Path, used: Collection[str], compiler: Compiler | None) -> list[Member]:
    paths = {path.relative_to(target).as_posix(): path for path in target.rglob("*") if path.is_file()}
    files = {name: path.read_bytes() for name, path in sorted(paths.items()) if _is_shipped(name)}
    pruned = tuple(f"{module.partition('.')[0]}/" for module in used)
    reached = reach_among(files, used)
    files = {name: data for name, data in files.items() if name in reached or not name.startswith(pruned)}
    executables = {name for name in files if paths[name].stat().st_mode & 0o100}
    if compiler:
        compiled = compiler.compile([[source for source in files.items() if source[0].endswith(".py")]])
        # As with pip, a file that does not compile is one that the library never imports.
        files |= {
            compiler.cache_path(name): pyc for (name, _), pyc in compiled.items() if isinstance(pyc, bytes)
        }
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda name: Member.of(name, files[name], name in executables), files))


def _is_shipped(name: str) -> bool:
    top, _, rest = name.partition("/")
    is_record = top.endswith(".dist-info") and rest in _INSTALL_RECORDS
    return not (top in ("bin", "Scripts", ".lock") or is_record or "__pycache__/" in name)


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


@cache
def _installed(name: str) -> metadata.Distribution | None:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None


_distributions_by_package = cache(metadata.packages_distributions)
