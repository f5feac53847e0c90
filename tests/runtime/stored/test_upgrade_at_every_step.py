"""Whenever the last release is stopped, today's code finishes its work, and every send is handled once."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtime.stored.every_step import open_world
from tests.runtime.stored.test_released_data import restore
from tests.support.release import checkout

HANDLED = {
    "patient": ["first", "in if", "in retry", "after retry"],
    "join": ["a", "skipped", "b", ["a", None, "b"]],
    "order": ["order"],
    "export": ["page 1", "page 2", "exported"],
    "rows": ["1", "2", "3", "4", "5"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    (folder / "files").mkdir()
    (folder / "files/rows.txt").write_text("\n".join(HANDLED["rows"]))
    return folder


@pytest.fixture(scope="module")
def steps(tmp_path_factory, folder):
    release = tmp_path_factory.mktemp("release")
    env = {**os.environ, **checkout(release)}
    for name in ("every_step.py", "every_step.yaml"):
        shutil.copy(Path(__file__).with_name(name), release / "tests/runtime/stored")
    command = [sys.executable, "-m", "tests.runtime.stored.every_step", folder]
    done = subprocess.run(command, cwd=release, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("flow", HANDLED)
def test_an_upgrade_after_any_write(steps, folder, flow):
    own = [step for step in steps if step["flow"] == flow]
    assert len(own) > 8
    for number, step in enumerate(own):
        world = open_world(folder, step["time"] + 1)
        try:
            restore(world, step["entries"])
            world.settle()
            handled = sorted((body for (body,) in world.said("got")), key=str)
            assert (handled, world.dead_letters()) == (sorted(HANDLED[flow], key=str), []), (
                f"after write {number}"
            )
        finally:
            world.close()
