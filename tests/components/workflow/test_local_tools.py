"""A workflow under the commands of the local loop."""

import json
import re

import pytest
from playwright.sync_api import expect

import flowless
from tests.support.browser import chromium
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.waiting import eventually


@pytest.fixture
def starter(tmp_path):
    command("init", tmp_path / "shop", "--template", "workflow").ok()
    return tmp_path / "shop"


@pytest.mark.parametrize(
    ("flags", "last"), [(["--signal", "approval", "A-1", "true"], "shipped A-1"), ([], "released A-1")]
)
def test_invoke_has_a_signal_ready_or_else_skips_to_the_timeout(starter, flags, last):
    log = command("invoke", starter, "--flow", "order", "--data", '{"id": "A-1"}', *flags).ok().stderr
    records = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert [each["message"] for each in records if each["level"] == "INFO"][-1] == last


def test_the_links_are_no_part_of_the_api_s_document(starter):
    assert list(command("openapi", starter).ok().json()["paths"]) == ["/orders"]


def test_the_python_api_signals_and_cancels(starter):
    with flowless.load(starter) as shop:
        assert [shop.invoke("order", {"id": id}, within=60).outcome for id in "ab"] == ["parked"] * 2
        (run,) = shop.signal("approval", "a", True, within=60)
        assert (run.status, run.vars["approved"]) == ("completed", True)
        assert shop.cancel("b")[-1].status == "dropped"


@pytest.mark.slow
def test_under_dev_a_person_follows_a_link_and_the_inspector_signals_cancels_and_skips(starter):
    with DevServer(starter) as dev, chromium() as browser:
        for id in "abcd":
            dev.http("POST", "/orders", {"id": id})
            eventually(lambda id=id: dev.log.count("approve at") > "abcd".index(id), 30)
        page = browser.new_page()
        page.goto(re.search(r"approve at (\S+)", dev.log)[1])
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("p")).to_have_text("Your answer is recorded: Approve.")
        eventually(lambda: "shipped a" in dev.log, 30)

        page.goto(f"{dev.url}/_flowless/#service=shop&flow=order")
        for key, button, logged in [
            ("b", "Signal", "shipped b"),
            ("c", "Cancel", "released c"),
            ("d", "Skip ahead", "released d"),
        ]:
            row = page.locator("form.wait").filter(has_text=f'with the key "{key}"')
            row.get_by_label("The signal's value").fill("true")
            row.get_by_role("button", name=button).click()
            eventually(lambda logged=logged: logged in dev.log, 30)
