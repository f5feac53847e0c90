"""A workflow under the commands of the local loop."""

import json
import re
import shlex

import pytest
from playwright.sync_api import expect

import flowless
from tests.support.browser import chromium
from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.environment import ROOT
from tests.support.flows import write_service
from tests.support.waiting import eventually

PAGE = (ROOT / "docs/workflows.md").read_text()
SERVICES = re.findall(r"(?s)```yaml\n(service:.*?)```", PAGE)


@pytest.fixture
def starter(tmp_path):
    command("init", tmp_path / "shop", "--template", "workflow").ok()
    return tmp_path / "shop"


def test_the_manual_s_commands_print_what_it_shows(tmp_path):
    examples = re.findall(r"(?m)^\$ flowless (.*)\n((?:\w.*\n)+)", PAGE)
    assert len(examples) == 2
    for line, shown in examples:
        log = command(*shlex.split(line), cwd=write_service(tmp_path, SERVICES[0])).ok().stderr
        records = [json.loads(each) for each in log.splitlines() if each.startswith("{")]
        assert [each["message"] for each in records if each["level"] == "INFO"] == shown.splitlines()
    command("validate", write_service(tmp_path, SERVICES[1])).ok()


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
        page.get_by_label("Signal").fill("approval")
        page.get_by_label("Value, as JSON").fill("true")
        for key, button, logged in [
            ("b", "Signal", "shipped b"),
            ("c", "Cancel", "released c"),
            ("", "Skip ahead", "released d"),
        ]:
            page.get_by_label("Key").fill(key)
            page.get_by_role("button", name=button).click()
            eventually(lambda logged=logged: logged in dev.log, 30)
