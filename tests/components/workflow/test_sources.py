"""Workflows behind each kind of source."""

import pytest

from flowless.components.files.driver import announce
from flowless.components.pubsub.local import feed_event, feed_notification
from tests.components.streams.test_streams import CHANGES, HOUR, read_shard, record
from tests.support.commands import command
from tests.support.flows import problems_of, write_service
from tests.support.workflows import (
    MENDER,
    UNLESS_MENDED,
    listed,
    mend_and_redrive,
    runs_of,
    signal,
    step,
    story,
    wait_for,
)

SOURCES = {
    "sns": "{type: sns, settings: {topic: t}}",
    "fifo": "{type: sns, settings: {topic: t.fifo}}",
    "eventbridge": "{type: eventbridge, settings: {pattern: {source: [erp]}}}",
    "kinesis": "{type: kinesis, settings: {stream: s}}",
    "dynamodb": f'{{type: dynamodb, settings: {{stream: "{CHANGES}"}}}}',
    "kafka": "{connector: k, settings: {topic: in}}",
    "file": "{connector: disk, settings: {format: jsonl}}",
}
CONNECTORS = """connectors:
- {name: k, type: kafka, settings: {brokers: ["b:1"]}}
- {name: disk, type: file, settings: {root: in}}
"""
STREAMS = ("kinesis", "dynamodb")
WAIT = wait_for(key='"k"')
DOWN_UNLESS_MENDED = UNLESS_MENDED.replace("type: fail", "type: fail, kind: intermittent")


def flow(kind, *blocks):
    own = f"- {{name: f, source: {SOURCES[kind]}, process: [{', '.join(blocks)}]}}"
    return f"{CONNECTORS}flows:\n{MENDER}{own}"


def bring(world, kind, age=0):
    if kind in STREAMS:
        read_shard(world, kind, [{"n": 1}], age)
    else:
        (feed_event if kind == "eventbridge" else feed_notification)(world, world.function("f"), {}, {})
    world.settle(60)


@pytest.mark.parametrize("kind", ["sns", "fifo", "eventbridge", *STREAMS])
def test_a_run_waits_fails_is_compensated_and_is_redriven(world_of, kind):
    world = world_of(flow(kind, step("a"), WAIT, step("b"), UNLESS_MENDED))
    bring(world, kind)
    signal(world, "k")
    [letter] = world.dead_letters()
    assert [(run["state"], run["id"]) for run in listed(world)] == [("failed", letter.event_id)]
    mend_and_redrive(world)
    assert (story(world), listed(world)) == (["a", "b", "undo b", "undo a", "a", "b"], [])


@pytest.mark.parametrize("kind", STREAMS)
def test_a_record_near_its_expiry_is_compensated_too(world_of, kind):
    world = world_of(flow(kind, step("a"), step("b"), DOWN_UNLESS_MENDED))
    started = world.clock.time()
    read_shard(world, kind, [{"n": 1}], age=19 * HOUR)
    assert story(world) == ["a", "b", "undo b", "undo a"] and world.clock.time() - started < 1
    assert world.dead_letters()[0].error.endswith("(compensated: b, a)")
    assert world.logged("flow failed")[-1]["location"] == "f:end"


@pytest.mark.parametrize(("is_cancelled", "told"), [(False, ["a"]), (True, [])])
def test_a_record_that_is_retried_in_a_later_invocation_finds_its_run(world_of, is_cancelled, told):
    world = world_of(flow("kinesis", DOWN_UNLESS_MENDED, step("a")))
    host, event = world.host(world.function("f")), {"Records": [record("kinesis", 1, {}, world.clock.time())]}
    assert host.trigger(event, host.invocation(6))["batchItemFailures"]
    [run] = listed(world)
    if is_cancelled:
        runs_of(world).cancel(runs_of(world).find_one(run["id"]))
    world.run("mend")
    assert not host.call(event)["batchItemFailures"]
    assert (story(world), listed(world)) == (told, [])


def test_a_second_copy_of_an_event_ends_the_run_that_the_first_began(world_of):
    world = world_of(flow("eventbridge", DOWN_UNLESS_MENDED, step("a")))
    event = {"id": "e", "detail-type": "Made", "detail": {}}
    world.put("f", event)
    world.settle(1)
    assert [run["state"] for run in listed(world)] == ["retrying"]
    world.run("mend")
    world.put("f", event)
    world.settle()
    assert (story(world), listed(world)) == (["a"], [])


@pytest.mark.parametrize("kind", ["sns", "eventbridge", "kafka", *STREAMS])
def test_a_batch_that_can_come_again_with_other_members_has_no_steps(tmp_path, kind):
    text = flow(kind, step("a")).replace("settings: {t", "settings: {batch: {size: 5}, t")
    text = text.replace("{stream", "{batch: {size: 5}, stream").replace("{pat", "{batch: {size: 5}, pat")
    assert "cannot stand in a flow that takes batches" in str(problems_of(write_service(tmp_path, text)))


@pytest.mark.parametrize("kind", ["fifo", "kafka", *STREAMS])
def test_a_wait_that_gives_up_the_order_has_a_warning(tmp_path, kind):
    done = command("validate", write_service(tmp_path, flow(kind, "{type: delay, for: 1h}"))).ok()
    assert "does not keep the source's order" in done.stderr


def test_a_files_record_that_failed_before_its_first_step_ends_its_run(world_of):
    world = world_of(flow("file", UNLESS_MENDED, step("a")))
    (world.folder / "in").mkdir()
    (world.folder / "in/a.jsonl").write_text("1\n")
    announce(world, world.function("f"), "a.jsonl")
    world.settle()
    assert [run["state"] for run in listed(world)] == ["failed"]
    mend_and_redrive(world)
    assert (story(world), listed(world)) == (["a"], [])
