"""Compiles sources with an interpreter of the function's version, since Lambda caches no bytecode."""

from __future__ import annotations

import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Pre-releases have magic numbers of their own, so Lambda would ignore their bytecode.
_DESCRIBE = """
import sys
if sys.version_info.releaselevel in ("final", "candidate") and getattr(sys, "abiflags", "") == "":
    print(sys.implementation.cache_tag, sys.version_info.micro, sys.executable, sep="\\n")
"""

# The flags word 1 means "hash-based, never checked against the source". flowless's own docstrings and
# signatures are read only at build time; other code may rely on its own, and on its assertions.
_COMPILE = """
import gc, importlib.util, itertools, marshal, pickle, sys
gc.disable()
def untyped(source):
    import ast
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return tree
results = []
for path, source in itertools.chain.from_iterable(iter(lambda: pickle.load(sys.stdin.buffer), None)):
    level = 2 if path.startswith("flowless/") else 0
    try:
        code = compile(untyped(source) if level else source, path, "exec", dont_inherit=True, optimize=level)
    except (SyntaxError, ValueError, RecursionError) as error:
        results.append((getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))))
    else:
        header = importlib.util.MAGIC_NUMBER + b"\\1\\0\\0\\0" + importlib.util.source_hash(source)
        results.append(header + marshal.dumps(code))
pickle.dump(results, sys.stdout.buffer, 4)
"""
# Tracebacks keep their lines and lose their carets, and there is a fifth less to load.
_OPTIONS = ("-I", "-S", "-W", "ignore", "-X", "no_debug_ranges")

Source = tuple[str, bytes]
"""A path in the zip, and its content."""
Failure = tuple[int, str]
"""A line, and what is wrong there."""


@dataclass(frozen=True)
class Compiler:
    executable: str
    tag: str
    micro: str

    @property
    def recipe(self) -> tuple[object, ...]:
        """All that its bytecode depends on, beside the source."""
        return self.tag, self.micro, _OPTIONS, _COMPILE

    def compile(self, batches: Iterable[list[Source]]) -> Mapping[Source, bytes | Failure]:
        """The other process works on each batch while this one is making the next."""
        command = [self.executable, *_OPTIONS, "-c", _COMPILE]
        sources: list[Source] = []
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin
            try:
                with ThreadPoolExecutor(1) as sender:
                    for batch in batches:
                        sources += batch
                        sender.submit(process.stdin.write, pickle.dumps(batch, 4))
            finally:
                results, _ = process.communicate(pickle.dumps(None, 4))
        return dict(zip(sources, pickle.loads(results), strict=True))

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
