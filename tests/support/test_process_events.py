"""The checker of process events finds each kind of violation."""

import copy
import json
import subprocess
import sys

import pytest

from tests.support.environment import shared
from tests.support.flows import run_blocks
from tests.support.process_events import violations


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Start and its edge; three events each for `vip` and its join; two for the end; the finish."""
    blocks = "- {type: if, name: vip, condition: 'false', then: [{type: log}]}"
    return run_blocks(tmp_path_factory.mktemp("events"), blocks).events


def without(*places):
    def edit(events):
        events[:] = [event for event in events if event["seq"] not in places]
        for seq, event in enumerate(events):
            event["seq"] = seq

    return edit


def setting(place, **values):
    return lambda events: events[place].update(values)


def detail(place, **values):
    return lambda events: events[place]["detail"].update(values)


DAMAGE = {
    "no events": list.clear,
    "version 1": setting(2, v=2),
    "known kind": setting(2, kind="node.Enter"),
    "these keys": setting(2, body={}),
    "keys and types": setting(0, flow="f", node="start"),
    "milliseconds": setting(2, ts=1790000000),
    "level must be": setting(4, level="error"),
    "'integer'": detail(4, durationMs=0.5),
    "None is not": detail(0, correlationID=None),
    "exactly on a failure": detail(4, error="boom"),
    "fit the status": detail(10, outcome="timeout"),
    "taken edge's tag": detail(3, reason={"tags": ["then"]}),
    "listed once": lambda events: events[3]["detail"]["pruned"].extend(events[3]["detail"]["taken"]),
    "no gap": lambda events: events.pop(4),
    "or repeat": lambda events: events.append(events[4]),
    "must close": without(10),
    "only two events": detail(0, detailLevel="lifecycle"),
    "must follow proc.start": without(1),
    "never exits": without(4),
    "no edge.select": without(6),
    "not open": without(2),
    "no edge or jump led": without(2, 3, 4),
    "attempt 1": detail(2, attempt=2),
}


def damaged(events, name):
    events = copy.deepcopy(events)
    DAMAGE[name](events)
    return events


def test_a_sound_run_passes_in_any_order_and_as_text(sound):
    assert violations(sound) == violations(map(json.dumps, reversed(sound))) == []


@pytest.mark.parametrize("name", DAMAGE)
def test_a_violation_is_named(sound, name):
    assert name in "\n".join(violations(damaged(sound, name)))


def test_a_forbidden_text_is_found_however_json_spells_it(sound):
    events = copy.deepcopy(sound)
    events[2]["detail"]["title"] = 'Zoë "Z"'
    assert "holds" in violations(map(json.dumps, events), forbid=['ë "Z'])[0]


@pytest.mark.slow
def test_it_finds_whatever_the_reference_checker_finds(sound):
    command = [sys.executable, shared("tools", "check-events")]
    for events in (sound, *(damaged(sound, name) for name in DAMAGE)):
        done = subprocess.run(
            command, input="\n".join(map(json.dumps, events)), capture_output=True, text=True
        )
        assert violations(events) or done.returncode == 0, done.stdout
