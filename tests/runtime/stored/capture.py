"""Stops `service.yaml` in mid-flight, and prints all that it has stored, as a release_*.json.

Run it in a checkout of a release that changes or adds a format: python -m tests.runtime.stored.capture
"""

import json
import re
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from flowless.compiler import names
from flowless.local.clock import SkippingClock
from tests.support.environment import make_environment_safe
from tests.support.lambda_events import http_event, sqs_record
from tests.support.state_world import StateWorld

WRITTEN_AT = 1_800_000_000
TICK = {"flowless.tick": 1, "time": "2027-01-15T08:00:00Z"}
# Each is past one of the sizes at which a value moves to the bucket.
LONG_VARIABLE, LONG_PART, LONG_VALUE, LONG_MESSAGE = ("x" * n for n in (20_000, 120_000, 400_000, 1_100_000))
EXACT = {"id": 2**63 - 1, "text": "Zoë 😀"}
PLAIN_RECORD = {**sqs_record('"plain"'), "messageId": "completed"}


def open_world(folder, at):
    """Always in one account, since ids and keys hold its number."""
    with (
        mock.patch("tests.support.queue_world.SkippingClock", partial(SkippingClock, at)),
        mock.patch("flowless.local.standin.account._numbers", iter([424242424242])),
    ):
        world = StateWorld(folder, Path(__file__).with_name("service.yaml").read_text())
        assert world.aws.account == "424242424242"
    return world


def bucket_of(world):
    return names.bucket_name("stored", "dev").format(account=world.aws.account, region=world.aws.region)


def send(world, to, *bodies):
    for body in bodies:
        assert not world.start("send", body, {"to": to}, correlation_id="c-1").error


def set_off(world):
    for body in ("answer me", "refuse"):
        world.start("ask", body)
    # The callers' waits have moved the clock.
    assert world.clock.time() < WRITTEN_AT + 1
    world.start("send-once", "first")
    world.handle("sink", PLAIN_RECORD)
    send(world, "relay", "relayed")
    send(world, "picky", "small", LONG_MESSAGE)
    world.put("picky", '"plain"')
    send(world, "ordered", "create", "amend")
    world.start("route", "routed")
    send(world, "patient", "small", LONG_PART)
    send(world, "limited", "first", "second")
    world.start("join", [LONG_PART, "late", "c"], {"note": LONG_VARIABLE}, event_id="split")
    world.start("aborted", ["late", "bad"])
    for flow in ("batch", "fold", "window"):
        for number in (1, 2):
            world.start(flow, number, event_id=f"part-{number}")
    for id in ("released", "forgotten"):
        world.start("order", {"id": id, "note": LONG_PART}, event_id=id)
        world.start("pay", id)
    for flow in ("nightly", "hourly"):
        world.host(world.function(flow)).call(TICK)
    send(world, "export", LONG_PART)
    send(world, "once", "key")
    for key, value in (("small", EXACT), ("large", LONG_VALUE)):
        for flow in ("write", "cached"):
            world.start(flow, value, {"key": key})
    world.settle(horizon=1)

    send(world, "waiting", EXACT, LONG_MESSAGE)
    world.put("waiting", '"plain"')
    world.host(world.function("durable")).call(http_event("POST", "/in", {"n": 1}))
    world.start("long", [0] * 201)
    # Only the second piece is kept, with its one element.
    queue = world.queue_of("long").name
    world.account.queues.delete(queue, {world.account.queues.peek(queue)[0]["MessageId"]})


def contents(world):
    s3, bucket = world.aws.client("s3"), bucket_of(world)
    queues = [url.rpartition("/")[2] for url in world.aws.client("sqs").list_queues()["QueueUrls"]]
    for queue in queues:
        for message in world.account.queues.peek(queue):
            yield {"queue": queue, **message}
    for item in world.items():
        yield {"table": names.table_name("stored", "dev"), "item": item}
    for key in world.objects():
        yield {
            "bucket": bucket,
            "key": key,
            "text": s3.get_object(Bucket=bucket, Key=key)["Body"].read().decode(),
        }


def shorten(text):
    return re.sub("x{1000,}", lambda run: f"<{len(run[0])} x>", text)


def lengthen(text):
    return re.sub(r"<(\d+) x>", lambda run: "x" * int(run[1]), text)


if __name__ == "__main__":
    make_environment_safe()
    with tempfile.TemporaryDirectory() as folder:
        world = open_world(Path(folder), WRITTEN_AT)
        set_off(world)
        print(shorten("[\n" + ",\n".join(map(json.dumps, contents(world))) + "\n]"))
        world.close()
