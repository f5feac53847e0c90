"""Runs `every_step.yaml` on the release that is on the path, and prints what is stored after each write.

Each line is what a crash at that moment, followed by an upgrade, would leave.
"""

import json
import sys
from functools import partial
from pathlib import Path
from unittest import mock

from flowless.local.clock import SkippingClock
from tests.runtime.stored.capture import WRITTEN_AT, contents
from tests.support.aws_calls import intercepting
from tests.support.environment import make_environment_safe
from tests.support.state_world import StateWorld

INPUTS = {
    "patient": "first",
    "join": ["a", "skipped", "b"],
    "order": "order",
    "export": "exported",
    "rows": None,
}


def open_world(folder, at):
    with (
        mock.patch("tests.support.queue_world.SkippingClock", partial(SkippingClock, at)),
        mock.patch("flowless.local.standin.account._numbers", iter([424242424242])),
    ):
        world = StateWorld(folder, Path(__file__).with_name("every_step.yaml").read_text())
        assert world.aws.account == "424242424242"
    return world


def print_steps(folder, flow, body):
    world, is_looking = open_world(folder, WRITTEN_AT), []
    # The sink runs only after the upgrade, so that its inbox shows whether a repeated send has kept its id.
    take = world.account.queues.take
    world.account.queues.take = lambda queue, *rest: [] if queue.key == "sink" else take(queue, *rest)
    due_in = world.account.queues.due_in
    world.account.queues.due_in = lambda queue: None if queue.key == "sink" else due_in(queue)
    if body is None:
        from flowless.local.dev.drivers.file import announce

        announce(world, world.function(flow), "rows.txt")
    else:
        # A restored message gets a new id from SQS, so it needs one of its own.
        id = {"flowless.id": {"DataType": "String", "StringValue": flow}}
        world.put(flow, json.dumps(body), MessageAttributes=id)

    def look(call, proceed):
        response = proceed()
        if not is_looking and call.operation not in ("GetItem", "Query", "GetObject"):
            is_looking.append(True)
            print(json.dumps({"flow": flow, "time": world.clock.time(), "entries": list(contents(world))}))
            is_looking.clear()
        return response

    with intercepting(look):
        world.settle(horizon=600)
    world.close()


if __name__ == "__main__":
    # This runs on the release, so it imports from where that had its modules.
    from flowless.runtime.data import intake

    make_environment_safe()
    # So that a short file takes several turns.
    intake.TURN_RUNS = 2
    for flow, body in INPUTS.items():
        print_steps(Path(sys.argv[1]), flow, body)
