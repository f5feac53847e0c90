"""The object store and the cache."""

from contextlib import suppress
from functools import partial

import pytest

from flowless.plugin.state import MISSING, OBJECTS, Store
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.process_events import check_events
from tests.support.queue_world import Crash
from tests.support.state_world import FAULTS, fault_at, interleave

STORE = """
    flows:
      - {name: put, process: [{type: object-write, settings: {key: vars.key}}]}
      - {name: get, process: [{type: object-read, settings: {key: vars.key, existsVar: found}}]}
      - {name: del, process: [{type: object-delete, settings: {key: vars.key}}]}
      - name: spaces
        process:
          - {type: object-write, key: '"k"', value: '"kept"'}
          - {type: object-write, key: '"k"', value: '"passing"', volatile: true}
          - {type: cache-scope, key: '"k"', body: [{type: set-payload, value: '"cached"'}]}
          - {type: object-read, key: '"k"', as: passing, volatile: true}
          - {type: object-delete, key: '"k"', volatile: true}
          - {type: invalidate-cache, key: '"k"'}
          - {type: object-read, key: '"k"', as: kept}
          - {type: object-read, key: '"k"', as: gone, volatile: true}
          - {type: object-read, key: '"k"', as: other, volatile: true, default: body + "!", existsVar: had}
"""
CACHE = """
    flows:
      - name: minute
        process:
          - type: cache-scope
            key: vars.key
            body:
              - {type: set-variable, settings: {name: ran, value: "true"}}
              - {type: filter, condition: 'body != "drop"'}
              - {type: validate, rules: [{expr: 'body != "stop"'}]}
              - {type: if, condition: 'body == "fail"', then: [{type: fail}]}
              - {type: if, condition: 'body == "raw"', then: [{type: set-payload, value: body, rawBody: true, contentType: text/csv}]}
      - {name: always, process: [{type: cache-scope, key: vars.key, ttl: "0", body: []}]}
      - {name: evict, process: [{type: invalidate-cache, key: vars.key}]}
"""
LARGE = "é" * 200_000


def call(world, flow, body=None, key="k"):
    run = world.start(flow, body, {"key": key})
    assert run.error is None
    return run.message


def test_values_come_back_exactly(world_of):
    world = world_of(STORE)
    values = [
        None,
        False,
        "",
        0,
        0.1,
        1e300,
        2**53 + 1,
        -(10**45),
        {"": [{}, []]},
        "\0\uffff😀",
        '@"x"',
        LARGE,
    ]
    for value in values:
        assert call(world, "put", value).body == value
        found = call(world, "get", "before")
        assert (found.body, type(found.body), found.vars["found"]) == (value, type(value), True)


def test_any_text_is_a_key_of_its_own(world_of):
    world = world_of(STORE)
    keys = ["", " ", "a#b", "A#b", "../x", "*", "😀" * 3000, "😀" * 3000 + "!", "\0", {"a": 1}, 7]
    for number, key in enumerate(keys):
        call(world, "put", number, key)
    assert [call(world, "get", key=key).body for key in keys] == list(range(len(keys)))
    assert max(len(item["pk"]["S"].encode()) for item in world.items()) < 1024


def test_a_miss_gives_null_and_a_delete_of_nothing_is_fine(world_of):
    world = world_of(STORE)
    assert call(world, "del", "body").body == "body"
    missed = call(world, "get", "before")
    assert (missed.body, missed.vars["found"]) == (None, False)
    assert world.items() == []


def test_the_three_spaces_of_keys_are_separate(world_of):
    world = world_of(STORE)
    expected = {"key": "k", "kept": "kept", "passing": "passing", "other": "cached!", "had": False}
    assert call(world, "spaces").vars == expected
    check_events(world.events(), forbid=["passing"])


def test_a_small_value_takes_one_call_and_reads_are_consistent(world_of):
    world = world_of(STORE)
    with recording() as calls:
        for flow in ("put", "get", "del"):
            call(world, flow, 1)
    assert [each.operation for each in calls] == ["UpdateItem", "GetItem", "DeleteItem"]
    assert calls[1].params["ConsistentRead"]


def test_a_large_value_keeps_one_object_of_the_expected_owner(world_of):
    world = world_of(STORE)
    owners = set()
    for flow, value, objects in (
        ("put", LARGE, 1),
        ("put", LARGE * 2, 1),
        ("put", 1, 0),
        ("put", LARGE, 1),
        ("del", None, 0),
    ):
        with recording() as calls:
            call(world, flow, value)
            assert call(world, "get").body == value
        owners |= {each.params.get("ExpectedBucketOwner") for each in calls if each.service == "s3"}
        assert len(world.objects()) == objects
    assert owners == {world.aws.account}
    assert world.items() == []


@pytest.mark.parametrize(
    ("flow", "new"),
    [("put", LARGE + "new"), ("put", "small"), ("del", None)],
    ids=["large", "small", "delete"],
)
@pytest.mark.slow
def test_a_fault_at_any_call_leaves_the_old_value_or_the_new_and_no_lasting_litter(world_of, flow, new):
    world = world_of(STORE)
    for fault in FAULTS[1:]:
        for position in range(10):
            call(world, "put", LARGE)
            assert len(world.objects()) == 1
            run = None
            with fault_at(position, fault) as calls, suppress(Crash):
                run = world.start(flow, new, {"key": "k"})
            assert call(world, "get").body in ((new,) if run and not run.error else (LARGE, new))
            if len(calls) <= position:
                break
    call(world, "del")
    assert (world.objects(), world.items()) == ([], [])


@pytest.mark.parametrize("seed", range(6))
def test_racing_writers_leave_one_whole_value_and_readers_see_whole_ones(world_of, seed):
    world = world_of(STORE)
    call(world, "put", LARGE)
    values = [LARGE + "a", LARGE + "b", "small" if seed % 2 else LARGE + "c"]
    writers = [partial(call, world, "put", value) for value in values]
    *_, read = interleave(seed, *writers, partial(call, world, "get"))
    assert read.body in (LARGE, *values)
    last = call(world, "get").body
    assert last in values
    assert len(world.objects()) == (last != "small")


@pytest.mark.parametrize(("seed", "size"), [(0, 1), (1, 1), (2, 200_000)])
@pytest.mark.slow
def test_racing_updates_all_count(world_of, seed, size):
    world = world_of(STORE)
    store = Store(world.host(world.function("put")), OBJECTS)

    def add(letter):
        store.update("k", lambda old: [10.0, letter * size] if old is MISSING else [*old, letter * size])

    interleave(seed, *[partial(add, letter) for letter in "abcd"])
    assert sorted(text[0] for text in store.read("k")[1:]) == list("abcd")
    assert len(world.objects()) == (size > 1)


def test_state_from_a_newer_release_is_not_misread(world_of):
    world = world_of(STORE)
    call(world, "put", 1)
    table = world.function("put").config["table"]
    world.aws.client("dynamodb").put_item(TableName=table, Item={**world.items()[0], "v": {"N": "2"}})
    assert "newer flowless" in world.start("get", None, {"key": "k"}).error.text


def test_a_hit_restores_the_body_alone_until_the_entry_expires(world_of):
    world = world_of(CACHE)
    assert call(world, "minute", "first").vars["ran"]
    world.clock.advance(59)
    hit = call(world, "minute", "second")
    assert (hit.body, hit.vars) == ("first", {"key": "k"})
    world.clock.advance(1)
    assert call(world, "minute", "third").body == "third"
    check_events(world.events())


def test_flows_share_entries_and_a_ttl_of_zero_lasts_until_eviction(world_of):
    world = world_of(CACHE)
    call(world, "minute", "brief")
    world.clock.advance(61)
    call(world, "always", LARGE)
    assert "expires" not in world.items()[0]
    world.clock.advance(10**8)
    assert call(world, "minute", "other").body == LARGE
    call(world, "evict")
    assert world.objects() == []
    assert call(world, "minute", "other").body == "other"


@pytest.mark.parametrize("ending", ["drop", "stop", "fail"])
def test_only_a_completed_sub_flow_is_cached(world_of, ending):
    world = world_of(CACHE)
    assert world.start("minute", ending, {"key": "k"}).outcome == ending.replace("fail", "error")
    assert call(world, "minute", "next").body == "next"


def test_raw_content_stays_raw(world_of):
    world = world_of(CACHE)
    call(world, "minute", "raw")
    assert call(world, "minute").raw


def test_a_cache_that_is_down_is_passed_by_but_an_eviction_fails(world_of):
    world = world_of(CACHE)

    def refuse(call, proceed):
        raise refused(call)

    with intercepting(refuse):
        assert call(world, "minute", "fresh").body == "fresh"
        assert world.start("evict", None, {"key": "k"}).error.kind == "intermittent"
    assert [record["message"] for record in world.logged("cache not")] == [
        "cache not read",
        "cache not written",
    ]
