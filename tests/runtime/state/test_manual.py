"""The manual's recipes run as they stand, and log what it says."""

import json
import re
import shlex

import pytest

from flowless.language.schedule import read_schedule
from flowless.runtime.ticks import single_tick
from tests.support.environment import ROOT
from tests.support.process_events import check_events


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


PAGES = page("state") + page("waiting") + page("joining") + page("patterns")
RECIPES = re.findall(r"```yaml\n([^`]*)```\n\n```console\n\$ (.*)\n([^`]*)```", PAGES + page("queues"))


def test_every_recipe_has_its_command():
    """Those that are only a `paginate` block need an API, and run with that block's tests."""
    assert PAGES.count("```yaml") - PAGES.count("```yaml\n- type: paginate") == PAGES.count("```console") > 0


@pytest.mark.parametrize(("text", "command", "logged"), RECIPES, ids=[each[1].split()[3] for each in RECIPES])
def test_recipe(world_of, text, command, logged):
    _, flow, *data = shlex.split(command)[2:]
    world = world_of(text)
    world.clock.advance(61 - world.clock.time() % 60)
    world.start(flow, json.loads(data[1]) if data else None)
    world.settle()
    assert [record["message"] for record in world.records if "error" not in record] == logged.splitlines()
    check_events(world.events())


def test_the_schedules_page(world_of):
    rows = re.findall(r"^\| `(.*?)` \| `((?:cron|rate)\(.*?\))`", page("schedules"), re.MULTILINE)
    assert rows and [(text, read_schedule(text).expression) for text, _ in rows] == rows
    world = world_of(re.findall(r"```yaml\n([^`]*)```", page("schedules"))[0])
    world.host(world.function("morning")).call(single_tick(0))
    assert world.logged("report for 2")
