"""Runs the examples of docs/reference/testing.md."""

import pytest

from tests.support.commands import command
from tests.support.environment import ROOT
from tests.support.pages import Reader, blocks_of


@pytest.mark.slow
def test_the_examples_of_the_testing_page(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    found = {}
    for _, language, text in blocks_of(ROOT / "docs/reference/testing.md"):
        found.setdefault(language, []).append(text)
    Reader(ROOT).type("".join(found["console"]))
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
