"""From a failure to its cause, a fix and a test, in headless Chromium."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.environment import ROOT
from tests.support.flows import write_service

TILL = Path(__file__).with_name("till.yaml").read_text()
MARKUP = "<img src=x onerror=alert(1)>"
KEY, TOKEN, PASSWORD = "partner-key-51c9", "caller-token-77d2", "swordfish-0042"
BAD_ORDER = {"amount": 10, "shipping": {"fee": "5.00"}, "note": MARKUP, "password": PASSWORD}
SUM_TEST = """
    flow: sum
    cases:
      - {name: refuses text, request: {path: /sum, data: {numbers: [a]}}, expect: {status: 500}}
      - {name: doubles, request: {path: /sum, data: {numbers: [1, 2]}}, expect: {body: [2, 4]}}
"""

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def rates():
    with Stub(lambda _: (200, {"content-type": "application/json"}, '{"factor": 2}')) as stub:
        yield stub


@pytest.fixture(scope="module")
def folder(tmp_path_factory, rates):
    files = {".env": f"RATES_URL={rates.url}\nRATES_KEY={KEY}", "sum_test.yaml": SUM_TEST}
    return write_service(tmp_path_factory.mktemp("till"), TILL, **files)


@pytest.fixture(scope="module")
def dev(folder):
    with DevServer(".", "--with", ROOT / "samples/orders", cwd=folder) as server:
        yield server


def open_flow(page, name):
    page.get_by_label("Flow", exact=True).select_option(label=name)
    expect(page.locator("#caption")).to_contain_text(f"{name} ·")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def send(page, body):
    page.locator('#actions [name="body"]').fill(body if isinstance(body, str) else json.dumps(body))
    press(page, "Send")


def test_a_failure_leads_to_its_cause_a_fix_and_a_test(page, dev, folder, rates):
    assert dev.http("POST", "/orders", BAD_ORDER, {"Authorization": f"Bearer {TOKEN}"}).status == 500
    open_flow(page, "orders")
    panel = page.locator("#block")
    expect(panel.locator("h2")).to_have_text("add-upfailed")
    line = TILL.splitlines().index("        name: add-up")
    expect(panel.locator(".place")).to_have_text(f"flows.yaml:{line}")
    expect(panel.locator(".source")).to_contain_text("body.amount * vars.rate.factor + body.shipping.fee")
    expect(panel.locator('[data-part="body"]')).to_contain_text('"fee": "5.00"')

    page.locator('#canvas [data-node="announce"]').click()
    expect(panel.locator(".log")).to_have_text(f"INFO orders: pricing {MARKUP}")
    page.locator('#timeline [data-node="get-rate"]').click()
    expect(panel.locator(".call")).to_contain_text(
        re.compile(r'POST http.*/rate.*onerror.*"status": 200', re.S)
    )
    assert [it.strip(" ,\n") for it in panel.locator("ins").all_inner_texts()] == [
        *('"rate": {', '"factor": 2', "}"),
        '"statusCode": 200',
    ]
    press(page, "Edit and run again")
    body = page.get_by_label("Body")
    expect(body).to_have_value(re.compile("5.00"))
    shown = page.content() + body.input_value() + page.get_by_label("Headers").input_value()
    assert not [secret for secret in (KEY, TOKEN, PASSWORD) if secret in shown]

    send(page, body.input_value().replace('"5.00"', "5"))
    expect(page.locator("#actions output")).to_contain_text('"total":25')
    expect(page.locator("#run h2")).to_contain_text("completed")
    assert len(dev.ask("search", text=f"{PASSWORD} {TOKEN}")) == 2
    press(page, "Save as a test")
    page.get_by_label("Name of the case").fill(f"Fee: {MARKUP}")
    press(page, "Save")
    expect(page.locator(".tools output")).to_contain_text(
        "flowless test fee-img-src-x-onerror-alert-1_test.yaml"
    )
    assert page.locator("main img").count() == 0

    [saved], calls = folder.glob("fee-*_test.yaml"), len(rates.requests)
    assert not [secret for secret in (KEY, TOKEN, PASSWORD) if secret in saved.read_text()]
    command("test", saved).ok()
    assert len(rates.requests) == calls
    wrong = write_service(folder.with_name("wrong"), TILL.replace("+ body.shipping", "- body.shipping"))
    assert command("test", saved, "--config", wrong, "--env-file", folder / ".env").returncode == 1


def test_failures_outlast_successes_and_a_run_that_is_gone_says_so(page, dev):
    open_flow(page, "sum")
    press(page, "Send")
    expect(page.locator("#actions output")).to_have_text("HTTP 200[2,4]")
    expect(page.locator("#run h2")).to_contain_text("completed")
    link = page.url
    page.get_by_role("link", name="Follow new runs").click()
    for number in range(200):
        dev.http("POST", "/sum", {"numbers": [f"bad-{number}" if number % 20 == 0 and number < 100 else 1]})
    expect(page.locator("#runs")).to_contain_text("96 older runs are no longer kept")
    page.get_by_label("failed only").check()
    expect(page.locator("#runs .row")).to_have_count(5)
    page.get_by_label("failed only").uncheck()
    page.get_by_label("Search").fill("BAD-40")
    expect(page.locator("#runs .row")).to_have_count(1)
    expect(page.locator("#block")).to_contain_text("bad-40")
    page.get_by_label("Search").fill("")

    for size in ({"width": 1440, "height": 900}, {"width": 390, "height": 800}):
        page.set_viewport_size(size)
        page.locator("#runs .row").nth(100 - size["width"] // 100).click()
        expect(page.locator("#run h2")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    page.goto(link)
    expect(page.locator("#run")).to_contain_text("This run is no longer kept")
    expect(page.locator('#canvas [data-state="ok"]')).to_have_count(0)


def test_a_late_pass_that_fails_is_shown_and_focus_outlasts_new_runs(page, dev):
    open_flow(page, "sum")
    send(page, {"numbers": [*range(60), "sixty"]})
    expect(page.get_by_label("Pass")).to_have_value("61")
    expect(page.locator('#block [data-part="vars"]')).to_contain_text('"item": "sixty"')
    page.get_by_label("Pass").select_option("4")
    expect(page.locator('#block [data-part="body"] ins')).to_have_text("6")

    row = page.locator("#runs .row").first
    pid = row.get_attribute("data-pid")
    row.focus()
    dev.http("POST", "/sum", {"numbers": []})
    expect(row).not_to_have_attribute("data-pid", pid)
    assert page.evaluate("document.activeElement.dataset.pid") == pid


def test_rejections_and_refusals_are_not_green(page, dev):
    open_flow(page, "door")
    press(page, "Send")
    expect(page.locator("#runs .row")).to_contain_text("rejected 401")
    expect(page.locator("#run .error")).to_contain_text("who are you?")

    open_flow(page, "sign-up")
    press(page, "Send")
    expect(page.locator("#run h2")).to_contain_text("completed")
    send(page, "{")
    expect(page.locator(".refusal").first).to_contain_text("POST /peoplerefused 400the body is not JSON")
    expect(page.locator("#run")).to_contain_text("No run has started")
    expect(page.locator('#canvas [data-state="ok"]')).to_have_count(0)
    page.get_by_label("Path").fill("/nowhere?token=hunter2")
    press(page, "Send")
    expect(page.locator(".refusal").first).to_contain_text("POST /nowhererefused 404no flow serves this path")

    open_flow(page, "orders-api")
    press(page, "Send")
    expect(page.locator("#actions output")).to_contain_text("HTTP 202")
    send(page, {})
    expect(page.locator("#run h2")).to_contain_text("rejected 422")
    expect(page.locator("#run .error")).to_contain_text("amount must be above zero")
    page.get_by_role("link", name="Service map").click()
    expect(page.locator('[data-id="flow:orders/orders-api"]')).to_contain_text("2 runs · 1 rejected")


def test_dead_letters_are_shown_whole_edited_discarded_and_outlast_their_queue(page, dev, folder):
    open_flow(page, "pack")
    for kilos in (40, 50, 60):
        send(page, {"kilos": kilos, "password": PASSWORD, "text": "x" * 2000 + "the end"})
        expect(page.locator(".letter")).to_have_count(kilos // 10 - 3)
    expect(page.locator("#run h2")).to_contain_text("rejected 422")
    first, second, third = page.locator(".letter").all()
    expect(first).to_contain_text(
        re.compile(r"\d\d:\d\d:\d\d · 1 attempt · event \w{32}.*too heavy.*the end", re.S)
    )

    first.get_by_role("button", name="Redrive").dblclick()
    expect(first).to_contain_text("Redriven")
    expect(page.locator(".letter")).to_have_count(4)
    expect(page.locator("#runs .row")).to_have_count(4)
    expect(page.locator("#runs .row").first).to_have_attribute("aria-current", "true")
    expect(first.get_by_role("button", name="Redrive")).to_be_disabled()
    second.get_by_role("link", name="Its run").click()
    expect(page.locator("#block")).to_contain_text('"kilos": 50')

    press(second, "Discard")
    press(second, "Really?")
    expect(page.locator("#letters h2")).to_contain_text("2 dead letters in boxes")
    write_service(folder, TILL.replace("subject: boxes", "subject: crates"))
    expect(page.locator("#letters")).to_contain_text("An edit has removed this queue")
    press(third, "Edit")
    body = third.get_by_label("The letter's body")
    assert PASSWORD not in body.input_value()
    body.fill(body.input_value().replace("60", "6"))
    press(third, "Redrive")
    expect(page.locator("#run h2")).to_contain_text("completed")
    assert f"packed 6 with {len(PASSWORD)}" in dev.log


def test_a_fifo_message_takes_a_group(page, dev):
    open_flow(page, "ship")
    for count, group in enumerate(("north", "south"), 1):
        page.get_by_label("Group").fill(group)
        press(page, "Send")
        expect(page.locator("#runs .row")).to_have_count(count)
    pids = page.locator("#runs .row").evaluate_all("all => all.map(each => each.dataset.pid)")
    assert [dev.ask("again", run=pid)["fields"]["group"] for pid in pids] == ["south", "north"]


def test_a_waiting_run_is_signalled_skipped_ahead_and_saved(page, dev, folder):
    open_flow(page, "approve")
    send(page, {"id": MARKUP})
    expect(page.locator(".wait")).to_contain_text(f'waits for the signal "approval" with the key "{MARKUP}"')
    page.get_by_label("The signal's value").fill('"yes"')
    press(page, "Signal")
    expect(page.locator(".wait")).to_contain_text("waits at cool-off")
    press(page, "Skip ahead")
    expect(page.locator("#timeline")).to_contain_text("decide")
    expect(page.locator(".wait")).to_have_count(0)
    expect(page.locator("#skipped")).to_have_text("clock 1 d ahead")

    pid = page.locator("#runs .row").first.get_attribute("data-pid")
    saved = dev.control("save", run=pid, name="approved").json()
    assert 'paid: "yes"' in saved["text"].replace("'", '"')
    command("test", folder / saved["path"]).ok()
