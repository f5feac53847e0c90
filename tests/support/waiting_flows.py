"""Pieces of flows that fail and wait, and the `worlds` fixture that runs them."""

from itertools import pairwise

import pytest

from tests.support.state_world import StateWorld

DOWN = "{type: fail, kind: intermittent, message: '\"down\"'}"
TRIED = "{type: log, name: tried, message: string(vars.attempt)}"
BEFORE = "{type: log, name: before, message: '\"before\"'}"
AFTER = "{type: log, name: after, message: 'toJson([body, vars])'}"
QUEUE = "{type: queue, settings: {subject: work}}"


def until_attempt(number, failure=DOWN):
    return f"{TRIED}, {{type: if, condition: vars.attempt < {number}, then: [{failure}]}}"


def retry(process, settings="initialDelay: 1m"):
    return f"{{type: retry, jitter: false, {settings}, process: [{process}]}}"


def service(process, source=QUEUE, more="", top=""):
    return f"service: {{name: app}}\n{top}\nflows:\n- {{name: work, source: {source}, process: [{process}], {more}}}\n"


@pytest.fixture(name="world")
def worlds(tmp_path):
    """Makes a world from a service's text, with these bodies in the queue of its flow `work`."""
    made = []

    def make(text, *bodies):
        made.append(world := StateWorld(tmp_path, text))
        for body in bodies:
            world.send(world.function("work"), body)
        return world

    yield make
    for each in made:
        each.close()


def outcomes(world):
    return [run.outcome for run in world.runs]


def gaps(world):
    return [round(later - earlier) for earlier, later in pairwise(world.times_of("work"))]
