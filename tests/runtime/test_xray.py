"""With `aws.tracing`, the real zip sends subsegments to the X-Ray daemon."""

import json
import socket
import zipfile

import pytest

from tests.support.commands import command
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction

SERVICE = """
aws: {events: {level: "off"}}
flows:
  - name: api
    aws: {tracing: true}
    source: {type: http, settings: {path: /x}}
    process:
      - {type: set-payload, name: greet, value: '"private-body"'}
      - type: fork
        branches: [{process: [{type: log}]}, {process: [{type: log}]}]
      - {type: if, condition: '"fail" in vars.query', then: [{type: fail, message: '"private-error"'}]}
  - {name: plain, process: []}
  - {name: layered, aws: {tracing: true, layers: ["arn:aws:lambda:us-east-1:111122223333:layer:own:1"]}, process: []}
"""
SAMPLED = "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = write_service(tmp_path_factory.mktemp("xray"), SERVICE)
    command("build", folder, "--out", folder / "out").ok()
    return folder / "out"


def flattened(segment):
    return [segment, *(inner for each in segment.get("subsegments", ()) for inner in flattened(each))]


def test_each_block_is_a_subsegment_without_its_data(build):
    with socket.socket(type=socket.SOCK_DGRAM) as daemon:
        daemon.bind(("127.0.0.1", 0))
        daemon.settimeout(10)
        env = {"AWS_XRAY_DAEMON_ADDRESS": f"127.0.0.1:{daemon.getsockname()[1]}"}
        with LambdaFunction.from_build(build, "api", env) as function:
            for path, status in [("/x", 200), ("/x?fail=1", 500)]:
                response = function.invoke(http_event("GET", path), trace_id=SAMPLED).response
                assert response["statusCode"] == status
                sent = []
                while not any(each["name"].startswith("## ") for each in sent):
                    sent += flattened(json.loads(daemon.recv(65536).partition(b"\n")[2]))
                blocks = {each["name"]: each for each in sent if each["name"].startswith("api:")}
                assert blocks["api:greet"]["annotations"] == {"block": "greet"}
                assert sum(each["annotations"]["block"] == "log" for each in blocks.values()) == 2
                assert blocks["api:process.2"].get("fault", False) == (status == 500)
                assert {each["trace_id"] for each in sent} == {"1-5759e988-bd862e3fe1be46a994272793"}
                assert "private" not in json.dumps(sent)


def test_a_zip_has_only_the_part_of_powertools_that_it_can_import(build):
    def has(flow, folder):
        names = zipfile.ZipFile(build / f"{flow}.zip").namelist()
        return any(name.startswith(f"aws_lambda_powertools/{folder}") for name in names)

    assert has("api", "tracing") and not has("api", "event_handler")
    assert not has("plain", "")
    # A part of the package would hide the whole one in a layer.
    assert has("layered", "event_handler")
