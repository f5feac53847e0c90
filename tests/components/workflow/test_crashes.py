"""One order's whole story, with a fault at each of its calls to AWS in turn.

The suite takes every 37th call for each kind of fault. With EVERY_CALL=1 it takes all, which needs minutes.
"""

import os
from collections import Counter
from contextlib import closing
from itertools import count

import pytest

from tests.support.aws_calls import intercepting
from tests.support.queue_world import _calling
from tests.support.state_world import FAULTS, StateWorld, misbehave
from tests.support.waiting_flows import service
from tests.support.workflows import (
    MENDER,
    SIGNALLER,
    UNLESS_MENDED,
    effects,
    listed,
    step,
    wait_for,
)

WAITS = f"{{type: foreach, items: '[1, 2]', body: [{wait_for()}, {{type: log, name: got, message: 'toJson([vars.item, vars.got])'}}]}}"
BLOCKS = [
    step("reserve"),
    WAITS,
    step("charge"),
    "{type: delay, for: 20m}",
    step("ship", UNLESS_MENDED, undo=False),
]
TEXT = service(", ".join(BLOCKS)) + SIGNALLER + MENDER
STORY = ["reserve", "charge", "ship", "undo charge", "undo reserve", "reserve", "charge"]
HOURS = 4 * 3600


class Fault:
    """Hits one of the functions' calls."""

    def __init__(self, app, position, kind):
        self.app, self.position, self.kind = app, position, kind
        self.calls, self.hit = 0, None
        self.unrecorded = None
        """The effect that came just before the call, if any."""
        self._effects = 0

    def __call__(self, call, proceed):
        function = _calling.get()
        if function is None:
            return proceed()
        self.calls += 1
        is_new, self._effects = len(done := effects(self.app)) > self._effects, len(done)
        if self.calls != self.position:
            return proceed()
        self.hit, self.unrecorded = call, done[-1] if is_new else None
        return misbehave(self.kind, call, proceed)


def play(folder, position, kind):
    with closing(StateWorld(folder, TEXT)) as app:
        with intercepting(fault := Fault(app, position, kind)):
            app.send(app.function("work"), 1)
            for value in "xy":
                app.settle(HOURS)
                app.send(app.function("tell"), {"key": "1", "value": value})
            app.settle(HOURS)
            assert {
                letter.error.endswith("(compensated: charge, reserve)") for letter in app.dead_letters()
            } == {True}
            app.run("mend")
            app.redrive()
            app.settle()
        where = (position, fault.hit and fault.hit.operation)
        done = effects(app)
        assert [what for what, _ in dict.fromkeys(done)] == STORY, where
        # The last step fails once and then succeeds, under one key.
        repeated = {each for each, times in Counter(done).items() if times > 1 and each[0] != "ship"}
        assert repeated <= ({fault.unrecorded} if kind in ("crash before", "refused") else set()), where
        assert (done[-1][0], {tuple(each) for each in app.said("got")}) == ("ship", {(1, "x"), (2, "y")}), (
            where
        )
        assert (app.dead_letters(), app.start("work", 1).outcome) == ([], "parked"), where
        assert all("expires" in item for item in app.items("run#") if item["state"]["S"] != "waiting"), where
        assert [run["state"] for run in listed(app)].count("waiting") == 1, where
        return fault.hit


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAULTS)
def test_only_a_crash_between_an_effect_and_its_record_repeats_it_and_under_the_same_key(tmp_path, kind):
    stride = 1 if os.environ.get("EVERY_CALL") else 37
    positions = count(1 + FAULTS.index(kind) * stride // len(FAULTS), stride)
    assert next(position for position in positions if not play(tmp_path, position, kind)) > 80
