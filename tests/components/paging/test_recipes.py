"""The manual's ways to page, as they stand, against an API that has them all."""

import contextlib
import json
import re
import textwrap
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.aws_stub import HANG_UP, Stub
from tests.support.commands import command
from tests.support.environment import ROOT
from tests.support.flows import problems_of, write_service
from tests.support.state_world import StateWorld, fault_at

MANUAL = (ROOT / "docs/reference/recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"(?s)\*\*([^*]+)\*\*[^*]*?```yaml\n(- type: paginate.*?)```", MANUAL))
SCROLL = RECIPES["A scroll."]
ITEMS = [{"id": n} for n in range(7)]


class Lists:
    """Three items a page. The answer to the request with the number `lost` never arrives."""

    def __init__(self):
        self.lost, self.count, self.position, self.scrolls = 0, 0, 0, 0

    def __call__(self, request):
        url = urlsplit(request.path)
        query, here = dict(parse_qsl(url.query)), f"http://{request.headers['host']}{url.path}"
        start = int(query.get("pageToken") or query.get("offset") or query.get("$skip") or 0)
        if "starting_after" in query:
            start = int(query["starting_after"]) + 1
        if url.path == "/orders/_search":
            self.position, self.scrolls = 0, self.scrolls + 1
        if "_search" in url.path:
            assert json.loads(request.body).get("scroll_id") == ("same" if self.position else None)
            start, self.position = self.position, self.position + 3
        items, end = ITEMS[start : start + 3], start + 3
        body = {"items": items, "has_more": end < len(ITEMS), "_scroll_id": "same", "hits": {"hits": items}}
        headers = {"Link": f'<{here}>; rel="first"'}
        if body["has_more"]:
            body |= {"nextToken": str(end), "@odata.nextLink": f"{here}?$skip={end}"}
            headers["Link"] += f', <{here}?offset={end}>; rel="next"'
        self.count += 1
        return HANG_UP if self.count == self.lost else (200, headers, json.dumps(body))


def service(recipe, url="http://127.0.0.1:1"):
    return f"""
connectors: [{{name: api, type: http-client, settings: {{baseURL: "{url}"}}}}]
flows:
  - {{name: begin, process: [{{type: queue-dispatch, subject: '"sync"'}}]}}
  - name: page
    source: {{type: queue, settings: {{subject: page}}}}
    process: [{{type: log, name: got, message: "toJson(body.items.map(i, i.id))"}}]
  - name: sync
    source: {{type: queue, settings: {{subject: sync}}}}
    process:
      - {{type: set-variable, settings: {{name: total, value: "0"}}}}
{textwrap.indent(recipe, " " * 6)}
      - {{type: log, name: done, message: string(vars.total)}}
"""


@pytest.fixture
def paging(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(recipe):
            api = Lists()
            url = stack.enter_context(Stub(api)).url
            world = stack.enter_context(contextlib.closing(StateWorld(tmp_path, service(recipe, url))))
            world.start("begin")
            return api, world

        yield start


def handled(world):
    return sorted(id for page in world.said("got") for id in page)


def test_the_manual_has_each_way():
    assert len(RECIPES) == MANUAL.count("```yaml\n- type: paginate") == 6


@pytest.mark.parametrize("lost", [0, 2, 3])
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_hands_on_each_item_once_even_if_an_answer_is_lost(paging, name, lost):
    api, world = paging(RECIPES[name])
    api.lost = lost
    world.settle()
    assert (handled(world), world.said("done")) == (list(range(7)), [0])


COUNTING = (
    SCROLL + "    - {type: set-variable, settings: {name: total, value: vars.total + size(body.items)}}\n"
)
MOVING = COUNTING.replace("scroll: true", "scroll: true\n  reserve: 15m")
WAITING = COUNTING + "    - {type: throttle, limit: 1, interval: 1m}\n"


@pytest.mark.parametrize("recipe", [MOVING, WAITING], ids=["moving", "waiting"])
def test_a_scroll_goes_on_after_a_wait(paging, recipe):
    api, world = paging(recipe)
    world.settle()
    assert len([run for run in world.runs if run.invocation.host.flow.name == "sync"]) > 2
    assert (handled(world), world.said("done"), api.scrolls) == (list(range(7)), [7], 1)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [MOVING, WAITING], ids=["moving", "waiting"])
def test_a_scroll_loses_no_page_to_a_crash(paging, recipe):
    restarts = 0
    for position in range(3, 70, 6):
        api, world = paging(recipe)
        with fault_at(position, "crash after"):
            world.settle()
        assert (set(handled(world)), set(world.said("done"))) == (set(range(7)), {7}), position
        restarts += api.scrolls > 1
    assert restarts


def test_a_repeated_cursor_names_the_setting(paging):
    _, world = paging(SCROLL.replace("scroll: true", "scroll: false"))
    world.settle()
    assert 'set "scroll"' in "".join(world.lines).replace("\\", "")


def test_a_scroll_cannot_start_from_a_cursor(tmp_path):
    text = service(SCROLL.replace("scroll: true", "scroll: true\n  start: body.id"))
    assert 'remove "start"' in problems_of(write_service(tmp_path, text))[0]


@pytest.mark.parametrize("is_around_the_request", [True, False])
def test_a_retry_of_a_scrolls_request_is_warned_of(tmp_path, is_around_the_request):
    call, log = "{type: rest, connector: api}", "{type: log}"
    first, retried = (log, call) if is_around_the_request else (call, log)
    process = f"[{first}, {{type: retry, process: [{retried}]}}]"
    write_service(tmp_path, service(f"- {{type: paginate, scroll: true, next: body.id, process: {process}}}"))
    result = command("validate", cwd=tmp_path)
    assert result.returncode == 0
    assert ("the scroll skips a page" in result.stdout + result.stderr) == is_around_the_request
