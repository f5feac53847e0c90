import copy
import json
import random

import pytest

import flowless
from flowless.runtime import engine
from tests.support.commands import command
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


def loop_of(body, items=100):
    return f"- {{type: foreach, name: each, as: i, items: 'lists.range({items})', body: [{body}]}}"


def skipped(events, node="each"):
    return [e["detail"]["untraced"] for e in events if e.get("node") == node and "untraced" in e["detail"]]


def test_a_late_pass_that_fails_is_reported(tmp_path):
    events = run_blocks(
        tmp_path, loop_of("{type: log, name: say, level: debug, message: 1 / (60 - vars.i)}")
    ).events
    assert moves(events)[-3:] == ["each:body", "say:error", "each.end:error"]
    assert skipped(events) == [35]
    check_events(events)


@pytest.mark.parametrize(
    ("body", "edge"),
    [
        ("{type: if, name: x, condition: 'vars.i in [60, 70]', then: []}", "x:then"),
        ("{type: filter, name: x, condition: '!(vars.i in [60, 70])'}", "x:halt"),
        ("{type: foreach, name: x, items: 'vars.i in [60, 70] ? [1] : []', body: []}", "x:body"),
        ("{type: fork, branches: [[], [{type: if, name: x, condition: vars.i >= 60, then: []}]]}", "x:then"),
        (
            "{type: handle-errors, error: [{type: set-payload, value: '1'}], process: "
            "[{type: set-payload, name: x, value: '1 / (vars.i < 60 ? 0 : 1)'}]}",
            "x:next",
        ),
    ],
)
def test_only_the_first_late_pass_to_take_an_edge_is_reported(tmp_path, body, edge):
    events = run_blocks(tmp_path, loop_of(body)).events
    assert (moves(events).count(edge), moves(events).count("each:body"), skipped(events)) == (1, 26, [35, 39])
    check_events(events)


def test_a_new_edge_in_a_late_pass_of_both_loops_is_reported(tmp_path):
    rare = "{type: if, name: x, condition: 'vars.i == 28 && vars.item == 27', then: []}"
    events = run_blocks(
        tmp_path, loop_of(f"{{type: foreach, items: 'lists.range(30)', body: [{rare}]}}", 30)
    ).events
    assert (moves(events).count("x:then"), skipped(events)) == (1, [3, 1])
    check_events(events)


@pytest.mark.parametrize(("aws", "said"), [("{}", "say"), ("{events: {logText: true}}", "Zebedee has ***")])
def test_a_log_block_emits_its_title_unless_its_text_is_asked_for(tmp_path, aws, said):
    blocks = """- {type: log, name: say, level: warn, message: 'body + " has " + env.KEY'}"""
    more = f"\naws: {aws}\nenv: [{{name: KEY, secret: true, default: hunter2hunter2}}]"
    events = flowless.load(write_service(tmp_path, one_flow(blocks) + more)).invoke("f", "Zebedee").events
    assert [(e["node"], e["level"], e["detail"]) for e in events if e["kind"] == "log"] == [
        ("say", "warn", {"msg": said})
    ]
    check_events(events, forbid=["hunter2"])


@pytest.mark.parametrize("answer", ["", ", buildResponse: [{type: set-payload, value: '1'}]"])
@pytest.mark.parametrize("block", ["split", "aggregate, correlation: '1', completionTimeout: 1m"])
def test_events_list_the_edges_that_the_graph_has(tmp_path, block, answer):
    events = run_blocks(tmp_path, f"- {{type: {block}, name: x{answer}}}\n- type: log", [1]).events
    [selection, *_] = [e["detail"] for e in events if (e["kind"], e.get("node")) == ("edge.select", "x")]
    graph = command("graph", tmp_path, "--flow", "f", "--json").ok().json()
    drawn = {edge["id"] for edge in graph["edges"] if edge["from"] == "x"}
    assert {edge["edgeId"] for edge in selection["taken"] + selection["pruned"]} == drawn
    assert ("f:x:buildResponse" in drawn) == bool(answer)
    check_events(events)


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


@pytest.mark.slow
def test_leaving_passes_out_hides_no_edge(tmp_path, monkeypatch):
    rng = random.Random(11)
    flows = []
    while len(flows) < 60:
        loop = {"type": "foreach", "items": "lists.range(6)", "body": random_chain(rng, 2, [], 1)}
        # How far the branches of a fork get before one fails is a race.
        if "fork" not in (text := json.dumps(loop)) and "27" not in text:
            loop = json.loads(text.replace("% 2 == 0", f"== {rng.randint(2, 5)}"))
            loop["body"].insert(0, {"type": "set-payload", "value": '{"seen": body.seen + [1]}'})
            flows.append({"name": f"f{len(flows)}", "process": [loop]})
    (tmp_path / "flows.yaml").write_text(json.dumps({"service": {"name": "trees"}, "flows": flows}))
    service, left_out = flowless.load(tmp_path), 0
    for name in service.flows:
        monkeypatch.setattr(engine, "TRACED_PASSES", 10**6)
        whole = service.invoke(name, {"seen": []}).events
        monkeypatch.setattr(engine, "TRACED_PASSES", 1)
        short = service.invoke(name, {"seen": []}).events
        assert set(moves(short)) == set(moves(whole)), name
        check_events(short)
        left_out += len(whole) - len(short)
    assert left_out > 1000
