"""The manual's recipes run as they stand, and log what it says."""

import json
import re
import shlex
import textwrap

import pytest

from flowless.language.schedule import read_schedule
from flowless.runtime.ticks import single_tick
from tests.support.environment import ROOT
from tests.support.process_events import check_events


def page(name):
    return (ROOT / "docs/reference" / f"{name}.md").read_text(encoding="utf-8")


PAGE = page("recipes")
RECIPES = re.findall(r"```yaml\n([^`]*)```\n\n```console\n\$ (.*)\n([^`]*)```", PAGE)


def test_every_recipe_has_its_command():
    """Those that are only a `paginate` block need an API, and run with that block's tests."""
    assert PAGE.count("```yaml") - PAGE.count("```yaml\n- type: paginate") == PAGE.count("```console") > 0


@pytest.mark.parametrize(("text", "command", "logged"), RECIPES, ids=[each[1].split()[3] for each in RECIPES])
def test_recipe(world_of, text, command, logged):
    assert text.startswith("service:"), "the command line needs it, though this world does not"
    _, flow, *data = shlex.split(command)[2:]
    world = world_of(text)
    world.clock.advance(61 - world.clock.time() % 60)
    world.start(flow, json.loads(data[1]) if data else None)
    world.settle()
    assert [record["message"] for record in world.records if "error" not in record] == logged.splitlines()
    check_events(world.events())


def test_the_cron_sources_examples(world_of):
    entry = page("blocks").partition("### cron source")[2].partition("###")[0]
    rows = re.findall(r"^\| `(.*?)` \| `((?:cron|rate)\(.*?\))`", entry, re.MULTILINE)
    assert rows and [(text, read_schedule(text).expression) for text, _ in rows] == rows
    source = textwrap.indent(re.findall(r"```yaml\n([^`]*)```", entry)[0], "    ")
    world = world_of(
        f"""flows:\n  - name: morning\n{source}    process: [{{type: log, message: '"at " + body.at'}}]"""
    )
    world.host(world.function("morning")).call(single_tick(0))
    assert world.logged("at 2")
