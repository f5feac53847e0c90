"""Runs the examples of docs/reference/plugins.md."""

import re
from contextlib import closing

import pytest

import flowless
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.local.world import World
from tests.support.environment import ROOT
from tests.support.flows import one_flow, write_service

PAGE = (ROOT / "docs/reference/plugins.md").read_text(encoding="utf-8")
IMPORTS = """\
from __future__ import annotations
from typing import Annotated, Any
from flowless.plugin import INTERMITTENT, Duration, Host, Invocation, Place, Setting, Site, Trigger, source
"""
PLUGIN = {"plugins/page.py": IMPORTS + "\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGE))}


def test_the_blocks_run(tmp_path):
    blocks = "- {type: pause, time: 1h}\n- {type: shout, text: body, maxLength: 3}"
    with flowless.load(write_service(tmp_path, one_flow(blocks), **PLUGIN)) as service:
        [flow] = service.flows
        short, long = (service.invoke(flow, text, timeout=7200) for text in ("hey", "hello"))
    assert short.body == "HEY"
    assert "the text is too long" in str(long.error)


def test_the_plan_grants_the_stream(tmp_path):
    arn = "arn:aws:kinesis:eu-west-1:111111111111:stream/orders"
    write_service(tmp_path, one_flow(f"- {{type: kinesis-put, stream: '{arn}'}}"), **PLUGIN)
    assert arn in str(render(compile_service(tmp_path, "dev", "build")))


@pytest.mark.slow
def test_the_source_runs_its_records(tmp_path):
    flow = "{name: f, source: {type: orders-feed}, process: [{type: shout, text: body}]}"
    write_service(tmp_path, f"service: {{name: s}}\nflows: [{flow}]", **PLUGIN)
    service, runs = compile_service(tmp_path, "dev", "run"), []
    with closing(World([service])) as world:
        world.on_run = runs.append
        for _ in range(2):
            world.host(service.function("f")).call({"items": [{"id": "1", "order": "tea", "shop": "a"}]})
    assert [run.outcome for run in runs] == ["ok"]
