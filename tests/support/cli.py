"""Runs the `flowless` command as a user does."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

FLOWLESS = str(Path(sys.executable).with_name("flowless"))


@dataclass
class Completed:
    returncode: int
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)

    def ok(self):
        assert self.returncode == 0, f"exit status {self.returncode}\n{self.stdout}{self.stderr}"
        return self


def cli(*args, cwd=None, env=None, input=None, timeout=180):
    """`env` is laid over this process's environment, and a None in it removes the variable."""
    # Without cached bytecode, every command would compile the project again.
    merged = {**os.environ, "PYTHONDONTWRITEBYTECODE": None, **(env or {})}
    done = subprocess.run(
        [FLOWLESS, *map(str, args)],
        cwd=cwd,
        env={name: str(value) for name, value in merged.items() if value is not None},
        input=input.encode() if isinstance(input, str) else input or b"",
        capture_output=True,
        timeout=timeout,
    )
    return Completed(done.returncode, done.stdout.decode(), done.stderr.decode())
