"""Compiles sources with an interpreter of the function's version, since Lambda caches no bytecode."""

from __future__ import annotations

import marshal
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flowless.language.problems import UserError

# Pre-releases have magic numbers of their own, so Lambda would ignore their bytecode.
_DESCRIBE = """
import sys
if sys.version_info.releaselevel in ("final", "candidate") and getattr(sys, "abiflags", "") == "":
    print(sys.implementation.cache_tag, sys.version_info.micro, sys.executable, sep="\\n")
"""

# The flags word 1 means "hash-based, never checked against the source". flowless's own docstrings are
# read only at build time; other code may rely on its own, and on its assertions.
_COMPILE = """
import gc, importlib.util, marshal, sys
gc.disable()
for path, source in marshal.loads(sys.stdin.buffer.read()):
    level = 2 if path.startswith("flowless/") else 0
    try:
        code = compile(source, path, "exec", dont_inherit=True, optimize=level)
    except (SyntaxError, ValueError, RecursionError) as error:
        result = getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))
    else:
        header = importlib.util.MAGIC_NUMBER + b"\\1\\0\\0\\0" + importlib.util.source_hash(source)
        result = header + marshal.dumps(code)
    sys.stdout.buffer.write(marshal.dumps(result, 2))
    sys.stdout.buffer.flush()
"""
# Tracebacks keep their lines and lose their carets, and there is a fifth less to load.
_OPTIONS = ("-I", "-S", "-W", "ignore", "-X", "no_debug_ranges")

Source = tuple[str, bytes]
"""A path in the zip, and its content."""
Failure = tuple[int, str]
"""A line, and what is wrong there."""


class Compiler(NamedTuple):
    executable: str
    tag: str
    micro: str

    @property
    def recipe(self) -> tuple[object, ...]:
        """All that its bytecode depends on, beside the source."""
        return self.tag, self.micro, _OPTIONS, _COMPILE

    def compile(self, sources: list[Source]) -> Iterator[tuple[Source, bytes | Failure]]:
        """The other process works ahead of the caller. Every Python reads version 2 of `marshal`."""
        if not sources:
            return
        command = [self.executable, *_OPTIONS, "-c", _COMPILE]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            try:
                with process.stdin:
                    process.stdin.write(marshal.dumps(sources, 2))
                for source in sources:
                    yield source, marshal.load(process.stdout)
            except EOFError:
                raise UserError(f"{self.executable} crashed as it compiled {source[0]}") from None
            finally:
                process.kill()

    def cache_path(self, path: str) -> str:
        folder, slash, name = path.rpartition("/")
        return f"{folder}{slash}__pycache__/{name.removesuffix('.py')}.{self.tag}.pyc"


@cache
def find_compiler(version: str) -> Compiler | None:
    """For a version such as "3.13"."""
    for candidate in filter(None, _candidates(version)):
        try:
            done = subprocess.run([candidate, "-I", "-S", "-c", _DESCRIBE], capture_output=True)
        except OSError:
            continue
        match os.fsdecode(done.stdout).splitlines():
            case [tag, micro, executable] if tag == f"cpython-{version.replace('.', '')}":
                return Compiler(executable, tag, micro)
    return None


def _candidates(version: str) -> Iterator[str | Path | None]:
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        yield sys.executable
    # Before PATH, where pyenv's shim is slow, and fails unless that version is selected.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python{version}"), reverse=True)
    yield shutil.which(f"python{version}")
    from uv import find_uv_bin

    search = [find_uv_bin(), "python", "find", "--no-project", "--system", version]
    yield os.fsdecode(subprocess.run(search, capture_output=True).stdout).strip()
