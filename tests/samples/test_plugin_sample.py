"""The sample plugins: a block that waits and keeps state, and a source with dead letters."""

import ast
import shutil
import time
from contextlib import closing

import pytest

from tests.support.commands import command
from tests.support.dev_server import DevServer
from tests.support.environment import ROOT
from tests.support.flows import write_service
from tests.support.queue_world import QueueWorld
from tests.support.waiting import eventually

SAMPLE = ROOT / "samples/plugins"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "articles")


def test_they_import_nothing_of_flowless_but_the_plugin_api():
    trees = [ast.parse(path.read_text()) for path in (SAMPLE / "plugins").glob("*.py")]
    modules = {node.module for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    ours = {name for name in modules if name.startswith("flowless")}
    assert ours and all(name.startswith("flowless.plugin") for name in ours)


def test_the_block_waits_in_a_loop_without_holding_the_function(folder):
    flows = """
    flows:
      - name: f
        source: {type: queue, settings: {subject: s}}
        process:
          - type: foreach
            items: body
            body: [{type: cooldown, key: '"k"', gap: 1h}, {type: log, message: '"passed " + string(now)'}]
    """
    (folder / "articles.yaml").unlink()
    with closing(QueueWorld(write_service(folder, flows), frozen=True)) as world:
        started = world.clock.time()
        world.send(world.function("f"), [1, 2, 3])
        world.settle()
        assert [run.outcome for run in world.runs] == ["deferred", "deferred", "ok"]
        assert world.clock.time() - started == pytest.approx(7200, abs=5)


@pytest.mark.slow
def test_the_source_has_dead_letters_under_dev(folder):
    (folder / "on-published.log").write_text('{"title": "One"}\n{"title":\n{"title": "Two"}\n')
    queue = {"service": "articles", "queue": "resume:on-published"}
    with DevServer(folder) as dev:
        eventually(lambda: "published /two" in dev.log, 60)
        assert [each["dead"] for each in dev.updates()["queues"]] == [1]
        dev.control("enqueue", service="articles", flow="on-published", body='{"title": "Three"}')
        eventually(lambda: "published /three" in dev.log, 30)
        assert dev.control("redrive", **queue).json()["redriven"] == 1
        eventually(lambda: dev.log.count("the message was dead-lettered") == 2, 30)
        assert dev.log.count("published /one") == 1


@pytest.mark.slow
def test_the_source_deploys_and_its_dead_letter_is_redriven(folder, ministack, monkeypatch):
    for name, value in ministack.env().items():
        monkeypatch.setenv(name, value)
    refused = command("plan", folder)
    assert (refused.returncode, 'there is no log group "/cms/published"' in refused.stderr) == (1, True)

    logs, stream = ministack.client("logs"), {"logGroupName": "/cms/published", "logStreamName": "web"}
    logs.create_log_group(logGroupName="/cms/published")
    logs.create_log_stream(**stream)
    stack = command("deploy", folder, "--yes", "--json").ok().json()
    assert ministack.http(stack["apiId"], "POST", "/slugs", {"title": "A B"}).json()["slug"] == "a-b"
    lines = ['{"title": "New Post"}', '{"name": "Old Post"}', '{"title": "Last Post"}']
    now = int(time.time() * 1000)
    logs.put_log_events(**stream, logEvents=[{"timestamp": now, "message": line} for line in lines])
    eventually(lambda: "published /last-post" in command("logs", folder).stdout, 60)
    [letter] = command("dlq", "list", folder, "--json").ok().json()["deadLetters"]
    assert (letter["body"], letter["vars"]) == ({"name": "Old Post"}, {"logStream": "web"})

    file = folder / "articles.yaml"
    file.write_text(
        file.read_text().replace("text: body.title\n      - type: c", "text: body.name\n      - type: c")
    )
    command("deploy", folder, "--yes").ok()
    command("dlq", "redrive", folder).ok()
    eventually(lambda: "published /old-post" in command("logs", folder).stdout, 60)
