"""The manual's recipes run as they stand, and log what it says."""

import json
import re
import shlex

import pytest

from flowless.language.schedule import read_schedule
from flowless.local.schedules import tick_event
from tests.support.environment import ROOT
from tests.support.process_events import check_events


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


RECIPES = re.findall(
    r"```yaml\n([^`]*)```\n\n```console\n\$ (.*)\n([^`]*)```", page("state") + page("joining")
)


def test_every_recipe_has_its_command():
    assert len(RECIPES) == (page("state") + page("joining")).count("```yaml") > 0


@pytest.mark.parametrize(("text", "command", "logged"), RECIPES, ids=[each[1].split()[3] for each in RECIPES])
def test_recipe(world_of, text, command, logged):
    words = shlex.split(command)[2:]
    flags = dict(zip(words[::2], words[1::2], strict=True))
    world = world_of(text)
    world.start(flags["--flow"], json.loads(flags.get("--data", "null")))
    world.settle()
    assert [record["message"] for record in world.records] == logged.splitlines()
    check_events(world.events())


def test_the_schedules_page(world_of):
    rows = re.findall(r"^\| `(.*?)` \| `((?:cron|rate)\(.*?\))`", page("schedules"), re.MULTILINE)
    assert rows and [(text, read_schedule(text).expression) for text, _ in rows] == rows
    world = world_of(re.findall(r"```yaml\n([^`]*)```", page("schedules"))[0])
    world.host(world.function("morning")).call(tick_event(0))
    assert world.logged("report for 2")
