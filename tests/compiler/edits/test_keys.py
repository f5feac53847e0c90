"""Which keys the blocks of an edited flow get."""

import json

import pytest

from flowless.compiler.compile import compile_service
from flowless.compiler.edits import keys
from flowless.compiler.edits.outline import Outline
from flowless.language.problems import UserError
from tests.support.flows import write_service
from tests.support.waiting_flows import service


def log(text):
    return f"{{type: log, message: '\"{text}\"'}}"


def retry(*texts, more=""):
    return f"{{type: retry, process: [{', '.join(map(log, texts))}], {more}}}"


def block(type, settings):
    return f"{{type: {type}, {settings}}}"


def when(*blocks):
    return f"{{type: if, condition: body.ok, then: [{', '.join(blocks)}]}}"


def switch(**cases):
    listed = (f"{{when: body.{name}, process: [{inner}]}}" for name, inner in cases.items())
    return f"{{type: switch, cases: [{', '.join(listed)}]}}"


X, Y, A, B = log("x"), log("y"), retry("a"), retry("b")
SLOW, FAST = block("throttle", "limit: 1"), block("throttle", "limit: 9")
GROUP = "correlation: body.k, completionSize: '3'"


@pytest.fixture
def deploy(tmp_path):
    """Each call replaces the last one's service, through a stored outline. Gives the new outline."""
    stored = []

    def deploy(*blocks, text=""):
        compiled = compile_service(write_service(tmp_path, text or service(", ".join(blocks))))
        outline = keys.inherit(compiled, Outline.from_json(json.loads(stored[-1])) if stored else None)
        stored.append(json.dumps(outline.to_json()))
        deploy.source = next(iter(compiled.functions.values())).source
        return outline

    deploy.stored = stored
    return deploy


def keys_of(outline, *types):
    types = types or ("retry", "throttle", "dedupe", "aggregate")
    return [block.key for block in outline.blocks if block.type in types]


def origins(deploy, before, after):
    """For each new block that waits or keeps state, the index of the old one whose key it has."""
    old, new = keys_of(deploy(*before)), keys_of(deploy(*after))
    assert len(set(new)) == len(new)
    return [old.index(key) if key in old else None for key in new]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([X, A], [X, A, B], [0, None]),
        ([A], [X, A], [0]),
        ([X, A], [B, X, A], [None, 0]),
        ([A, B], [B], [1]),
        ([A, B], [B, A], [1, 0]),
        ([A, B], [retry("a", "c"), retry("b", "d")], [0, 1]),
        ([A, B], [retry("a", more="maxAttempts: 9"), B], [0, 1]),
        ([A], [B], [0]),
        ([A], [when(A)], [0]),
        ([A], [when(retry("a", "b"))], [0]),
        ([A], [retry("a", more="name: call")], [0]),
        ([A], [retry("a", more="name: call"), B], [0, None]),
        ([A], [retry("b", more="name: other"), A], [None, 0]),
        ([A], [A, retry("a", more="name: copy")], [0, None]),
        ([retry("a", more="name: one"), X], [retry("a", more="name: two"), X], [0]),
        ([retry("a", more="name: one"), X], [X, B, retry("c", more="name: one")], [None, 0]),
        ([A, A], [X, A, Y, A], [0, 1]),
        ([A, A], [B, A], [0, 1]),
        ([A, X, A], [X, A], [1]),
        ([X, A, Y], [X, A, Y, A], [0, None]),
        ([switch(one=A)], [switch(two=A, one=A)], [None, 0]),
        ([SLOW, X, Y], [X, log("z"), Y, FAST], [0]),
        (
            [block("dedupe", f"key: body.a, process: [{Y}]"), X],
            [block("dedupe", f"key: body.b, name: once, process: [{X}]"), X],
            [0],
        ),
        ([block("aggregate", GROUP), X], [block("aggregate", f"{GROUP}, name: rows"), X], [0]),
        (
            [block("aggregate", f"{GROUP}, name: rows"), X],
            [Y, block("aggregate", "name: other, storeKey: rows"), X],
            [0],
        ),
    ],
)
def test_a_block_keeps_its_key_where_the_evidence_agrees(deploy, before, after, expected):
    assert origins(deploy, before, after) == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([A], [A, A]),
        ([A, A], [A]),
        ([A, A], [A, A, A]),
        ([A], [retry("a", more="maxAttempts: 9"), A]),
        ([A], [B, A]),
        ([X, A, Y], [X, B, Y, A]),
        ([A], [retry("a", more="name: first"), A]),
        ([SLOW], [FAST, SLOW]),
        ([A, B], [retry("c"), retry("d")]),
    ],
)
def test_an_ambiguous_block_hands_its_key_to_none(deploy, before, after):
    old = keys_of(deploy(*before))
    outline = deploy(*after)
    assert not set(old) & set(keys_of(outline))
    assert set(old) <= outline.doubts.keys()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([X, A, Y, log("z"), log("w")], [X, Y, log("z"), retry("b", "c"), log("w")]),
        ([retry("a", more="name: one")], [retry("b", more="name: two")]),
        ([block("aggregate", f"{GROUP}, storeKey: a"), X], [block("aggregate", f"{GROUP}, storeKey: b"), X]),
    ],
)
def test_another_block_does_not_take_the_key_of_one_that_goes(deploy, before, after):
    assert origins(deploy, before, after) == [None]


def test_an_unchanged_service_changes_nothing(deploy):
    deploy(A, A, when(A, X, X))
    deploy(X, A, A, when(A, X, X), B)
    source = deploy.source
    deploy(X, A, A, when(A, X, X), B)
    assert (deploy.stored[-1], deploy.source) == (deploy.stored[-2], source)


@pytest.mark.parametrize("again", [A, retry("a", more="name: call")])
def test_a_removed_block_that_comes_back_has_its_key_and_no_other_gets_it(deploy, again):
    [key] = keys_of(deploy(X, again, Y))
    deploy(X, Y)
    assert keys_of(deploy(B, X, Y)) != [key]
    assert keys_of(deploy(B, X, again, Y))[1] == key


def test_no_key_is_used_twice_even_after_it_is_forgotten(deploy, monkeypatch):
    monkeypatch.setattr(keys, "MAX_RETIRED", 2)
    seen = []
    for number in range(8):
        seen += keys_of(deploy(X, retry(str(number))))
        assert len(deploy(X).retired) <= 2
    assert len(set(seen)) == 8


def test_a_block_keeps_its_first_id_and_a_new_one_takes_no_other_blocks(deploy):
    deploy(X, Y)
    deploy(A, X, Y)
    ids = [block.first_id for block in deploy(log("z"), A, X, Y).blocks]
    assert ids[-2:] == ["process.0", "process.1"]
    assert len(set(ids)) == 5


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("{type: queue, settings: {subject: work}}", FAST),
        ("{type: http, settings: {path: /work}}", FAST),
        ("{type: cron, settings: {schedule: '@daily'}}", SLOW),
    ],
)
def test_a_renamed_flow_hands_on_its_keys_and_a_new_flow_of_its_name_gets_others(deploy, source, edited):
    old = keys_of(deploy(text=service(SLOW, source)))
    renamed = service(edited, source).replace("name: work", "name: labour")
    assert keys_of(deploy(text=renamed)) == old
    kept, new = keys_of(deploy(text=renamed + f"- {{name: work, process: [{SLOW}]}}\n"))
    assert [kept] == old
    assert new[0] != kept[0]


def test_one_of_two_identical_calls_keeps_the_key_unless_messages_can_wait_in_it(deploy):
    call = block("flow-ref", "flow: called")
    for inner, kept in ((X, 1), (A, 0)):
        deploy.stored.clear()
        called = f"- {{name: called, process: [{inner}]}}\n"
        old = keys_of(deploy(text=service(call) + called), "flow-ref")
        new = keys_of(deploy(text=service(f"{call}, {call}") + called), "flow-ref")
        assert len(set(old) & set(new)) == kept


def test_an_outline_holds_no_setting_or_env_value(deploy):
    env = "env: [{name: STORE, default: hunter2}]"
    deploy(
        text=service(
            f"{log('s3cret')}, {block('aggregate', 'correlation: env.STORE, completionTimeout: 1s')}, {X}",
            top=env,
        )
    )
    assert "s3cret" not in deploy.stored[0]
    assert "hunter2" not in deploy.stored[0]


def test_a_newer_outline_is_refused():
    with pytest.raises(UserError, match="a newer flowless"):
        Outline.from_json({"v": 2})


def test_a_call_keeps_its_key_when_a_call_of_another_flow_is_put_before_it(deploy):
    called = f"- {{name: pay, process: [{A}]}}\n- {{name: tell, process: [{X}]}}\n"
    pay, tell = block("flow-ref", "flow: pay"), block("flow-ref", "flow: tell")
    (before,) = keys_of(deploy(text=service(pay) + called), "flow-ref")
    assert keys_of(deploy(text=service(f"{tell}, {pay}") + called), "flow-ref")[1] == before
