"""Follows docs/tutorial.md, and runs the examples of docs/reference/testing.md."""

import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.support.cli import FLOWLESS
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.environment import ROOT, needs


def blocks_of(page):
    """Each fenced block's language and text, with the last code span before it."""
    pattern = r"(?:`([^`\n]+)`:\n\n)?^```(\w*)\n(.*?)^```"
    return re.findall(pattern, (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def commands_in(text):
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE)


def check(line, shown, folder, env=()):
    path = os.pathsep.join([str(Path(FLOWLESS).parent), os.environ["PATH"]])
    done = subprocess.run(
        line,
        shell=True,
        cwd=folder,
        env={**os.environ, **dict(env), "PATH": path, "no_proxy": "127.0.0.1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}"
    pattern = ".*".join(map(re.escape, shown.strip().split("…")))
    assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), f"{line}\n{done.stdout}"


def test_the_tutorial(tmp_path, ministack):
    needs("curl")
    folder, port, ran = tmp_path, "8080", []
    # An account of its own, since the tutorial chooses the service's name.
    env = ministack.env("555555555555")
    with ExitStack() as stack:
        for file, language, text in blocks_of("tutorial.md"):
            if language == "yaml":
                (folder / file).write_text(text)
            for line, shown in commands_in(text):
                words = shlex.split(line)
                ran.append(words[1])
                if words[0] == "cd":
                    folder /= words[1]
                elif words[1] == "dev":
                    port = str(stack.enter_context(DevServer(*words[2:], cwd=folder)).port)
                else:
                    check(line.replace("8080", port), shown, folder, env)
    assert {"init", "invoke", "test", "dev", "deploy", "destroy"} <= set(ran)


def test_the_examples_of_the_testing_page(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    found = {}
    for _, language, text in blocks_of("reference/testing.md"):
        found.setdefault(language, []).append(text)
    for line, shown in commands_in("".join(found["console"])):
        check(line, shown, ROOT)
    (example,) = found["python"]
    exec(example, {})

    mock, suite = found["yaml"]
    (tmp_path / "page_test.yaml").write_text(suite)
    command("test", tmp_path / "page_test.yaml", "--config", "samples/orders").ok()

    command("init", "api", cwd=tmp_path).ok()
    config = tmp_path / "debug.yaml"
    config.write_text(f"input: {{data: {{count: 101}}}}\nmocks:\n  {mock.replace(chr(10), chr(10) + '  ')}")
    flags = ("--flow", "quote", "--run-debug-config", config, "--json")
    assert command("invoke", tmp_path / "api", *flags).ok().json() == {"dropped": True}

    own = tmp_path / "api/flows_test.yaml"
    own.write_text(own.read_text().replace("total: 10", "total: 12"))
    (failure,) = (text for text in found[""] if text.startswith("FAIL"))
    assert command("test", cwd=tmp_path / "api").stdout.startswith(failure)
