"""The page, in headless Chromium."""

import random
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import expect

import flowless
from tests.support.dev_server import DevServer
from tests.support.flows import write_service

SHOP = Path(__file__).with_name("shop.yaml")
ORDER = '{"items": [{"sku": "tea", "count": 12}, {"sku": "pot", "count": 1}], "country": "CH", "card": "%s"}'
MARKUP = "<img src=x onerror=alert(1)>"
LAB = f"""
    service: {{name: lab}}
    flows:
      - name: hostile
        source: {{type: bell}}
        process:
          - type: switch
            name: "{MARKUP}"
            cases:
              - name: "</text><script>alert(1)</script>"
                when: "true"
                process: [{{type: nap, seconds: 1.5}}, {{type: fail, settings: {{message: body}}}}]
      - name: ping
        source: {{type: queue, settings: {{subject: ping}}}}
        process: [{{type: queue-dispatch, settings: {{subject: '"pong"'}}}}]
      - name: pong
        source: {{type: queue, settings: {{subject: pong}}}}
        process:
          - {{type: if, condition: "false", then: [{{type: queue-dispatch, settings: {{subject: body}}}}]}}
"""
PLUGIN = """
    import time
    from flowless.plugin import block, source

    @source("bell")
    def bell():
        return lambda event, invocation: None

    @block("nap")
    def nap(seconds: float):
        return lambda message: time.sleep(seconds)
"""

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return write_service(tmp_path_factory.mktemp("lab"), LAB, **{"plugins/lab.py": PLUGIN})


@pytest.fixture(scope="module")
def dev(lab):
    with DevServer(SHOP, "--with", lab) as server:
        yield server


def on_map(page, id):
    return page.locator(f'[data-id="{id}"]')


def block(page, id):
    return page.locator(f'#canvas [data-node="{id}"]')


def overlaps(page):
    boxes = page.locator("#canvas .card, #canvas .port rect").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) > 20
    return [
        (a, b)
        for a, b in combinations(boxes, 2)
        if a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
    ]


def test_nothing_overlaps_on_the_map_or_in_a_thirty_block_flow(page):
    expect(page.locator("#canvas .node.flow")).to_have_count(15)
    expect(on_map(page, "queue:accounts/ledger")).to_contain_text("queue of accounts")
    assert overlaps(page) == []
    on_map(page, "flow:shop/checkout").click()
    expect(page.locator("#caption")).to_have_text("checkout · 30 blocks")
    assert overlaps(page) == []


def test_a_request_lights_its_path_and_links_to_the_runs_that_it_caused(page, dev):
    on_map(page, "flow:shop/checkout").click()
    page.get_by_label("Body").fill(ORDER % "visa")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("output").first).to_contain_text('HTTP 202{"carrier":"post","total":73.2}')
    for id, state in {"swiss-vat": "ok", "german-vat": "", "read-coupon": "failed", "end": "ok"}.items():
        expect(block(page, id)).to_have_attribute("data-state", state)
    expect(block(page, "each-item")).to_contain_text("×2")
    expect(page.locator('#timeline [data-node="read-coupon"]')).to_contain_text("no such key: coupon")

    [run] = [run for run in dev.updates()["runs"] if run["pid"] in page.url]
    taken = {edge["edgeId"] for event in run["events"] for edge in event["detail"].get("taken", ())}
    lit = page.locator(".edge.taken").evaluate_all("all => all.map(each => each.dataset.edge)")
    # validate has no sub-flow here, so its head and its join are one card.
    assert set(lit) == {id for id in taken if id.startswith("checkout:")} - {"checkout:check-order:pass"}

    expect(page.locator("#linked .row")).to_have_count(6)
    page.locator("#linked .row", has_text="print-label").click()
    expect(page.locator("#caption")).to_contain_text("print-label")
    page.get_by_role("link", name="Service map").click()
    expect(on_map(page, "topic:shop/paid")).to_have_attribute("data-state", "ok")
    expect(on_map(page, "flow:shop/refund")).to_have_attribute("data-state", "")


def test_a_dead_letter_is_shown_and_redriven(page):
    on_map(page, "queue:shop/payments").click()
    page.get_by_label("Body").fill(f'{{"card": "expired", "note": "{MARKUP}"}}')
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".letter")).to_contain_text("the card has expired")
    expect(page.locator(".letter")).to_contain_text(MARKUP)
    page.get_by_label("failed only").check()
    expect(page.locator("#runs .row")).to_have_count(1)
    page.get_by_role("button", name="Redrive").click()
    expect(page.locator("#runs .row")).to_have_count(2)
    page.get_by_role("link", name="Service map").click()
    expect(on_map(page, "queue:shop/payments")).to_contain_text("1 dead")


def test_a_schedule_fires_on_demand(page):
    page.get_by_label("Flow", exact=True).select_option(label="close-day")
    page.get_by_role("button", name="Fire now").click()
    expect(block(page, "to-accounts")).to_have_attribute("data-state", "ok")


def test_a_run_is_shown_live_and_user_text_stays_text(page):
    expect(on_map(page, "flow:lab/hostile")).to_contain_text("bell")
    on_map(page, "flow:lab/hostile").click()
    page.get_by_label("Body").fill(f'"{MARKUP}"')
    page.get_by_role("button", name="Run").click()
    expect(block(page, "process.0.case.0.0")).to_have_attribute("data-state", "running")
    expect(page.locator("#run .error")).to_contain_text(MARKUP)
    expect(block(page, "process.0").locator("title")).to_contain_text(MARKUP)
    for id in ("process.0", "process.0.case.0.0"):
        expect(page.locator(f'#timeline [data-node="{id}"] .took')).to_contain_text(" s")
    assert page.locator("main img, main script").count() == 0


def test_saves_reach_the_page_and_keep_what_was_typed(page, lab):
    on_map(page, "flow:lab/ping").click()
    page.get_by_label("Body").fill("123")
    page.get_by_role("button", name="Send").click()
    expect(block(page, "process.0")).to_have_attribute("data-state", "ok")
    write_service(lab, LAB.replace("type: nap", f'type: "{MARKUP}"'))
    expect(page.get_by_role("alert")).to_contain_text(f'unknown block type "{MARKUP}"')
    write_service(lab, LAB.replace("[{type: queue-dispatch,", "[{name: new, type: queue-dispatch,", 1))
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(block(page, "new")).to_have_attribute("data-state", "")
    expect(page.locator("#run")).to_contain_text("changed since this run")
    expect(page.get_by_label("Body")).to_have_value("123")


def test_events_may_come_in_any_order_twice_or_with_strangers_among_them(page):
    order = {"items": [{"sku": "tea", "count": 1}] * 40 + [{"sku": "none"}]}
    with flowless.load(SHOP) as shop:
        events = shop.invoke("checkout", order).events
    pid, last = events[0]["pid"], events[-1]["seq"]
    junk = [None, "text", {}, {**events[3], "v": 2, "kind": "proc.finish"}]
    junk.append({**events[0], "seq": last + 1, "kind": "node.sing"})
    shuffled = [*events, *events, *junk]
    random.Random(1).shuffle(shuffled)
    read = """async ([events, pid]) => {
        const runs = new (await import("./runs.js")).Runs();
        events.forEach((event) => runs.accept(event));
        const run = runs.get(pid);
        const seen = [run.outcome, [...run.edges], [...run.nodes], run.steps.map((step) => step.node)];
        runs.keep([]);
        return [...seen, runs.all.length];
    }"""
    outcome, edges, *_, left = orderly = page.evaluate(read, [events, pid])
    assert (outcome, dict(edges)["checkout:each-item:body"], left) == ("recovered", 26, 0)
    assert page.evaluate(read, [shuffled, pid]) == orderly
