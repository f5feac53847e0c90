import copy
import json
import random

import pytest

import flowless
from tests.support.flows import one_flow, run_blocks, write_service
from tests.support.process_events import check_events


def moves(events):
    """Each edge that was taken, as `node:port`."""
    return [
        edge["edgeId"].partition(":")[2]
        for e in events
        if e["kind"] == "edge.select"
        for edge in e["detail"]["taken"]
    ]


def test_a_false_condition_with_no_else(tmp_path):
    events = run_blocks(tmp_path, "- {type: if, name: vip, condition: 'false', then: [{type: log}]}").events
    assert [(e["kind"], e.get("node")) for e in events] == [
        ("proc.start", None),
        ("edge.select", "start"),
        *((kind, node) for node in ("vip", "vip.end") for kind in ("node.enter", "edge.select", "node.exit")),
        ("node.enter", "end"),
        ("node.exit", "end"),
        ("proc.finish", None),
    ]
    assert events[3]["detail"] == {
        "taken": [{"flow": "f", "node": "vip.end", "edgeId": "f:vip:else", "tags": ["else"]}],
        "pruned": [
            {"flow": "f", "node": "vip.then.0", "edgeId": "f:vip:then", "tags": ["then"]},
            {"flow": "f", "node": "vip.end", "edgeId": "f:vip:error", "tags": ["error"]},
        ],
        "reason": {"tags": ["else"]},
    }


def test_an_error_unwinds_join_by_join_and_quotes_no_data(tmp_path):
    blocks = "- {type: switch, cases: [{when: 'true', process: [{type: set-payload, value: 'vars[body]'}]}]}"
    result = run_blocks(tmp_path, blocks, "hunter2")
    assert "hunter2" in result.error
    assert "hunter2" not in json.dumps(result.events)
    assert moves(result.events) == [
        "start:next",
        "process.0:case.0",
        "process.0.case.0.0:error",
        "process.0.end:error",
    ]
    assert result.events[-1]["detail"]["error"] == "expression at f:process.0.case.0.0"


@pytest.mark.parametrize(
    ("items", "entered", "reason", "untraced"),
    [(0, 1, "empty", None), (3, 4, "done", None), (40, 26, "done", 15)],
)
def test_a_loop_is_traced_for_its_first_passes(tmp_path, items, entered, reason, untraced):
    blocks = (
        f"- {{type: foreach, name: each, items: 'lists.range({items})', body: [{{type: log, level: debug}}]}}"
    )
    head = [e for e in run_blocks(tmp_path, blocks).events if e.get("node") == "each"]
    assert len(head) == entered * 3
    assert (head[-2]["detail"]["reason"]["tags"], head[-1]["detail"].get("untraced")) == ([reason], untraced)


def test_the_passes_of_an_inner_loop_are_summed_over_its_runs(tmp_path):
    inner = "{type: foreach, name: inner, items: 'lists.range(20)', body: []}"
    result = run_blocks(tmp_path, f"- {{type: foreach, items: '[1, 2, 3]', body: [{inner}]}}")
    assert [e["detail"]["untraced"] for e in result.events if "untraced" in e["detail"]] == [15, 20]


def test_a_timeout_closes_the_open_nodes(tmp_path):
    spin = "{type: foreach, items: 'lists.range(100000)', body: [{type: foreach, items: 'lists.range(100000)', body: []}]}"
    events = run_blocks(tmp_path, f"- {{type: fork, branches: [[{spin}], [{spin}]]}}", timeout=0.3).events
    detail = events[-1]["detail"]
    assert (detail["status"], detail["outcome"]) == ("failed", "timeout")
    assert detail["error"].startswith("timeout at f:process.0")
    check_events(events)


@pytest.mark.parametrize(("level", "kinds"), [("lifecycle", ["proc.start", "proc.finish"]), ("off", [])])
def test_detail_levels(tmp_path, level, kinds):
    service = write_service(tmp_path, one_flow("- type: log") + f"\naws: {{events: {{level: {level}}}}}")
    assert [(e["seq"], e["kind"]) for e in flowless.load(service).invoke("f").events] == list(
        enumerate(kinds)
    )


def random_chain(rng, depth, callable_flows, least=0):
    return [random_block(rng, depth, callable_flows) for _ in range(rng.randint(least, 3))]


def random_block(rng, depth, flows):
    def chain(least=0):
        return random_chain(rng, depth - 1, flows, least)

    def condition():
        return rng.choice(["true", "true", "false", "size(body.seen) % 2 == 0"])

    leaves = [
        lambda: {"type": "multi-transform", "transforms": [{"setField": "seen", "value": "body.seen + [1]"}]},
        lambda: {"type": "set-variable", "settings": {"name": "v", "value": "body"}},
        lambda: {"type": "filter", "condition": condition()},
        lambda: {"type": "log", "level": "debug", "message": rng.choice(["1", "1", "body.missing"])},
    ]
    composites = [
        lambda: {"type": "if", "condition": condition(), "then": chain(), "else": chain()},
        lambda: {"type": "switch", "cases": [{"when": condition(), "process": chain()} for _ in range(2)]},
        lambda: {"type": "foreach", "items": f"lists.range({rng.choice([0, 2, 27])})", "body": chain()},
        lambda: {
            "type": "enrich",
            "body": [{"type": "foreach", "items": "[1, 2]", "mode": "map", "body": chain()}],
        },
        lambda: {"type": "fork", "branches": [chain() for _ in range(rng.randint(1, 3))]},
        lambda: {"type": "handle-errors", "process": chain(1), "error": chain(1)},
        lambda: {"type": "validate", "rules": [{"expr": condition()}], "onReject": chain()},
        *([lambda: {"type": "flow-ref", "flow": rng.choice(flows)}] if flows else []),
    ]
    return {**rng.choice(leaves + (composites if depth else []))(), "name": rng.choice(["", "a", "b", "end"])}


@pytest.mark.slow
def test_random_block_trees_have_one_outcome_isolated_scopes_and_valid_events(tmp_path):
    rng = random.Random(7)
    flows = []
    for index in range(120):
        callees = ["f0", "f1", "f2"] if index > 2 else []
        tree = random_chain(rng, 3 if callees else 1, callees, 1)
        flows.append({"name": f"f{index}", "process": tree, "error": random_chain(rng, 1, [])})
        isolating = rng.choice([{"type": "enrich", "body": tree}, {"type": "fork", "branches": [tree, tree]}])
        flows.append({"name": f"isolated{index}", "process": [isolating]})
    (tmp_path / "flows.yaml").write_text(json.dumps({"service": {"name": "trees"}, "flows": flows}))
    service = flowless.load(tmp_path)
    events, outcomes = [], set()
    for name in service.flows:
        body = {"seen": [], "secret": "hunter2"}
        original = copy.deepcopy(body)
        result = service.invoke(name, body, {"v": 0})
        assert body == original
        assert [e["detail"]["outcome"] for e in result.events if e["kind"] == "proc.finish"] == [
            result.outcome
        ]
        assert (result.error is not None) == (result.status == "failed")
        assert (result.events[-2]["node"], result.events[-2]["level"] == "error") == (
            "end",
            bool(result.error),
        )
        if name.startswith("isolated") and result.outcome != "stop":
            assert (result.message["body"], result.vars) == (original, {"v": 0})
        events += result.events
        outcomes.add(result.outcome)
    assert outcomes == {"ok", "recovered", "drop", "stop", "error"}
    check_events(events, forbid=["hunter2"])
