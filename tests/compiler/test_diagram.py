import re

import flowless
from tests.support.cli import cli
from tests.support.environment import ROOT
from tests.support.flows import write_service

SHOP = ROOT / "tests/local/dev/shop.yaml"


def test_the_graph_has_the_ids_that_events_use():
    [service] = cli("graph", SHOP, "--json").ok().json()["services"]
    nodes = {(flow["name"], node["id"]) for flow in service["flows"] for node in flow["nodes"]}
    edges = {e["id"]: (flow["name"], e["to"], e["tags"]) for flow in service["flows"] for e in flow["edges"]}
    with flowless.load(SHOP) as shop:
        events = shop.invoke("checkout", {"items": [{"sku": "tea", "count": 1}, {"sku": "none"}]}).events
    selections = [event for event in events if event["kind"] == "edge.select"]
    assert {event["flow"] for event in selections} == {"checkout", "pricing"}
    for event in selections:
        assert (event["flow"], event["node"]) in nodes
        for edge in event["detail"]["taken"] + event["detail"]["pruned"]:
            assert edges[edge["edgeId"]] == (edge["flow"], edge["node"], edge["tags"])

    chart = cli("graph", SHOP, "--flow", "checkout", "--all-edges").ok().stdout
    assert {id for id in edges if id.startswith("checkout:")} <= set(re.findall(r"%% (.*)", chart))
    usual = cli("graph", SHOP, "--flow", "checkout").ok().stdout
    assert "checkout:read-coupon:error" in usual
    assert "checkout:swiss-vat:error" not in usual


def test_the_map_joins_services_and_needs_no_env_values(tmp_path):
    accounts = """
        service: {name: accounts}
        env: [{name: TOKEN, required: true}]
        flows:
          - name: book
            source: {type: queue, settings: {subject: ledger}}
            process: [{type: flow-ref, settings: {flow: audit, oneWay: true}}]
          - name: audit
            process: [{type: set-payload, settings: {value: env.TOKEN}}]
    """
    drawn = (
        cli("graph", SHOP, "--with", write_service(tmp_path, accounts), "--format", "json").ok().json()["map"]
    )
    assert not any(node.get("external") for node in drawn["nodes"])
    assert {
        ("source:shop/close-day", "starts", "flow:shop/close-day"),
        ("flow:shop/close-day", "sends", "queue:accounts/ledger"),
        ("queue:accounts/ledger", "delivers", "flow:accounts/book"),
        ("flow:accounts/book", "sends", "flow:accounts/audit"),
        ("flow:shop/checkout", "calls", "flow:shop/pricing"),
        ("topic:shop/paid", "delivers", "flow:shop/add-points"),
    } <= {(edge["from"], edge["kind"], edge["to"]) for edge in drawn["edges"]}


def test_user_text_stays_text_in_mermaid(tmp_path):
    name = r"a\"]\nclick n0 call x()\n%%{init: {}}%% <b>`c`</b> #35; $$x$$ fa:fa-car __é_1__ direction LR"
    write_service(tmp_path, f"""flows: [{{name: f, process: [{{type: log, name: "{name}"}}]}}]""")
    lines = cli("graph", tmp_path, "--flow", "f").ok().stdout.splitlines()
    assert len(lines) == 11
    [label] = re.fullmatch(r'  n1\["((?:[\w ,/]|#\d+;|-)*)<br>log"\]', lines[4]).groups()
    assert "direction LR" not in label
    text = re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label)
    assert text == name.replace(r"\"", '"').replace(r"\n", "\n")


def test_an_answer_that_is_not_written_is_not_drawn(tmp_path):
    answering = "{type: aggregate, buildResponse: [{type: log}]}"
    write_service(tmp_path, f"flows: [{{name: f, process: [{{type: split}}, {answering}, {{type: log}}]}}]")
    edges = cli("graph", tmp_path, "--flow", "f", "--json").ok().json()["edges"]
    assert [edge["from"] for edge in edges if edge["port"] == "buildResponse"] == ["process.1"]


def test_an_unknown_flow_is_named():
    done = cli("graph", SHOP, "--flow", "chekout")
    assert (done.returncode, done.stderr) == (1, 'error: unknown flow "chekout"; did you mean "checkout"?\n')
