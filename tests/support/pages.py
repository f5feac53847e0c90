"""Follows a page of the manual as its reader would.

A fenced block that comes after "`name`:" is saved under that name, or changes that file if it is a `diff`. The commands
of a `console` block are run, and must print what the page shows, where "…" stands for any text. They must succeed,
unless `echo $?` follows and shows another status. The word `ID` stands for the dead letter that was listed last.
"""

import io
import os
import re
import shlex
import subprocess
import time
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from unittest import mock

from flowless_cli.main import main
from tests.support.dev_server import DevServer

# These only look, at what a queue or a watcher may not have done yet, so they are tried again.
_LOOKS = re.compile(r"flowless (status|logs|trace|dlq list|runs list|runs show)|ls |cat ")


def blocks_of(page):
    """Each fenced block's language and text, after the code span that introduces it."""
    pattern = r"(?:`([^`\n]+)`:\n\n)?^```(\w*)\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands_in(text):
    """Each command, with its output and its exit status."""
    found = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", text, re.MULTILINE)
    return [(line, shown, int(status or 0)) for line, shown, status in found]


class _Terminal:
    def __init__(self, screen):
        self.write, self.flush = screen.write, screen.flush

    def isatty(self):
        return True


class Reader(ExitStack):
    def __init__(self, folder, env=()):
        super().__init__()
        self._folder = folder
        self._env = {**dict(env), "no_proxy": "127.0.0.1"}
        self._port = "8080"
        self._dead_letter = ""

    def follow(self, page):
        for name, language, text in blocks_of(page):
            if language == "console":
                self.type(text)
            elif language == "diff":
                self._edit(self._folder / name, text)
            elif name:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / name).write_text(text, encoding="utf-8")

    def type(self, text):
        for line, shown, status in commands_in(text):
            line = re.sub(r"\bID\b", self._dead_letter, line)
            words = shlex.split(line)
            if words[0] == "cd":
                self._folder /= words[1]
            elif words[:2] == ["flowless", "dev"]:
                server = self.enter_context(DevServer(*words[2:], cwd=self._folder))
                self._port = str(server.port)
                _expect(line, lambda server=server: (0, server.log), shown or "…", 0, patience=30)
            else:
                patience = 30 if _LOOKS.match(line) else 0
                printed = _expect(line, lambda line=line: self._run(line), shown, status, patience)
                if line == "flowless dlq list":
                    self._dead_letter = re.findall(r"[0-9a-f]{32}", printed)[0]

    def _edit(self, file, diff):
        lines = diff.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        text = file.read_text(encoding="utf-8")
        assert text.count(old) == 1, f"{file.name} must have this once:\n{old}"
        file.write_text(text.replace(old, new), encoding="utf-8")

    def _run(self, line):
        with chdir(self._folder), mock.patch.dict(os.environ, self._env):
            if not line.startswith("flowless "):
                line = line.replace(":8080", f":{self._port}")
                done = subprocess.run(line, shell=True, input="", capture_output=True, text=True)
                return done.returncode, done.stderr + done.stdout
            # In this process, which spares each command its start-up.
            screen = io.StringIO()
            with (
                redirect_stdout(screen),
                redirect_stderr(_Terminal(screen)),
                mock.patch("sys.stdin", io.StringIO()),
            ):
                return main(shlex.split(line)[1:]), screen.getvalue()


def _expect(line, run, shown, status, patience):
    # The width of a table's columns depends on what varies.
    pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("…")))
    deadline = time.monotonic() + patience
    while True:
        got, printed = run()
        matches = got == status and re.fullmatch(pattern, " ".join(printed.split()))
        if matches or time.monotonic() > deadline:
            break
        time.sleep(0.3)
    assert matches, f"$ {line}\n{printed}\nexit status {got}, where the page shows\n{shown}"
    return printed
