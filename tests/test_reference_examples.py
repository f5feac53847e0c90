"""The examples in the definitions' docstrings, and in the guarantees, load without a mistake."""

import re

import pytest
import yaml

import flowless
from tests.support.environment import ROOT
from tests.support.flows import write_service

PAGES = "".join(
    (ROOT / f"docs/reference/{name}.md").read_text(encoding="utf-8") for name in ("blocks", "guarantees")
)
EXAMPLES = re.findall(r"(?s)```yaml\n(.*?)```", PAGES)
ENV = {
    "BUCKET": "acme-drop",
    "DATABASE_URL": "postgresql://127.0.0.1:1/shop",
    "KAFKA_SECRET_ARN": "arn:aws:secretsmanager:us-east-1:111111111111:secret:kafka-AbCdEf",
}
SURROUNDINGS = """
service: {name: shop}
connectors:
  - {name: bank, type: http-client, settings: {baseURL: "https://bank.example"}}
  - {name: db, type: database, settings: {driver: sqlite, dsn: ":memory:"}}
  - {name: model, type: llm-bedrock, settings: {model: "us.amazon.nova-lite-v1:0"}}
  - {name: cluster, type: kafka, settings: {clusterArn: "arn:aws:kafka:us-east-1:111111111111:cluster/a/b-1"}}
flows:
  - {name: billing, source: {type: queue, settings: {subject: billing}}, process: [{type: log}]}
  - {name: pricing, source: {type: queue, settings: {subject: pricing}}, process: [{type: log}]}
  - {name: links, source: {type: signal-links}, process: []}
  - {name: approve, process: [{type: wait-for, signal: approval, key: body.id, timeout: 1h}]}
"""
MODULES = {"pricing.py": "def quote(body): ...", "lib/tax.py": "def rate(country): ..."}


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: " ".join(text.split())[:50])
def test_an_example_loads(tmp_path, text):
    """An example is a list of blocks, a flow's source, or a part of a file."""
    part, service = yaml.safe_load(text), yaml.safe_load(SURROUNDINGS)
    if isinstance(part, list):
        service["flows"].append({"name": "example", "process": [*part, {"type": "log"}]})
    elif "source" in part:
        service["flows"].append({"name": "example", "process": [{"type": "log"}], **part})
    else:
        service |= part
    service["env"] = [{"name": name} for name in ENV]
    flowless.load(write_service(tmp_path, yaml.safe_dump(service), **MODULES), env=ENV).close()
