"""The recipes of the patterns page run as they stand, and log what it says."""

import json
import re
import shlex

import pytest

from tests.support.environment import ROOT
from tests.support.process_events import check_events
from tests.support.waiting_flows import worlds as worlds

PAGE = (ROOT / "docs/patterns.md").read_text(encoding="utf-8")
RECIPES = re.findall(r"```yaml\n([^`]*)```\n\n```console\n\$ (.*)\n([^`]*)```", PAGE)


def test_every_recipe_has_its_command():
    assert len(RECIPES) == PAGE.count("```yaml") > 0


@pytest.mark.parametrize(("text", "command", "logged"), RECIPES, ids=[each[1].split()[3] for each in RECIPES])
def test_recipe(world, text, command, logged):
    _, flow, *data = shlex.split(command)[2:]
    app = world(text)
    app.clock.advance(61 - app.clock.time() % 60)
    app.start(flow, json.loads(data[1]) if data else None)
    app.settle()
    assert [record["message"] for record in app.records if "error" not in record] == logged.splitlines()
    check_events(app.events())
