"""The lines that the real zip logs for CloudWatch's metrics."""

import json
import time

import pytest
from aws_lambda_powertools.metrics.provider.cloudwatch_emf.cloudwatch import AmazonCloudWatchEMFProvider

from tests.support.aws_stub import Stub, subscriptions
from tests.support.cli import cli
from tests.support.environment import ACCOUNT, REGION
from tests.support.flows import write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction

SERVICE = """
env: [{name: POWERTOOLS_LOG_LEVEL, default: WARNING}]
flows:
  - name: plain
    source: {type: http, settings: {path: /y}}
    process: [{type: set-payload, settings: {value: body.n * 2}}]
  - name: api
    aws: {metrics: flow}
    source: {type: http, settings: {path: /x, correlationIdHeader: X-Id}}
    process: [{type: set-payload, name: double, settings: {value: body.n * 2}}]
  - name: blocks
    aws: {metrics: block}
    process:
      - type: foreach
        name: each
        items: body
        body: [{type: set-variable, name: invert, settings: {name: x, value: 1 / int(vars.item)}}]
      - {type: filter, name: none, settings: {condition: "false"}}
  - name: quiet
    aws: {metrics: "off"}
    process: [{type: log}, {type: set-payload, settings: {value: "1"}}]
  - name: nightly
    aws: {alarms: {topic: "arn:aws:sns:us-east-1:111111111111:ops", staleAfter: 26h}}
    source: {type: cron, settings: {schedule: "@daily"}}
    process: [{type: set-payload, settings: {value: body.n}}]
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = write_service(tmp_path_factory.mktemp("metrics"), SERVICE)
    cli("build", folder, "--out", folder / "out").ok()
    return folder / "out"


def metric_lines(function):
    """Each is checked: Powertools validates its metrics, and must write the same directive for them."""
    lines = [line for line in map(json.loads, function.log.splitlines()) if "_aws" in line]
    for line in lines:
        [directive] = line["_aws"]["CloudWatchMetrics"]
        powertools = AmazonCloudWatchEMFProvider(namespace=directive["Namespace"], service=line["service"])
        for name in directive["Dimensions"][0]:
            powertools.add_dimension(name, line[name])
        for metric in directive["Metrics"]:
            values = line[metric["Name"]]
            assert not isinstance(values, list) or len(values) <= 100
            powertools.add_metric(
                metric["Name"], metric["Unit"], max(values) if isinstance(values, list) else values
            )
        assert powertools.serialize_metric_set()["_aws"]["CloudWatchMetrics"] == [directive]
        assert type(line["_aws"]["Timestamp"]) is int
        assert abs(line["_aws"]["Timestamp"] / 1000 - time.time()) < 600
    return lines


@pytest.mark.parametrize("with_extension", [False, True])
def test_each_run_logs_one_line_before_the_function_freezes(build, with_extension):
    odd = 'a"b\\c'
    with Stub(lambda _: subscriptions(0)) as sns:
        events = {"FLOWLESS_EVENTS_TOPIC": f"arn:aws:sns:{REGION}:{ACCOUNT}:t", "AWS_ENDPOINT_URL": sns.url}
        with LambdaFunction.from_build(
            build, "api", events if with_extension else {}, freeze=True
        ) as function:
            assert function.has_extension == with_extension
            function.invoke(http_event("POST", "/x", {"n": 1}, headers={"X-Id": odd}))
            function.invoke(http_event("POST", "/x", {}))
            good, bad = metric_lines(function)
    assert [good[key] for key in ("outcome", "Runs", "Failures", "correlation_id")] == ["ok", 1, 0, odd]
    assert [good[key] for key in ("service", "stage", "flow")] == ["demo", "dev", "api"]
    assert 0 < good["Duration"] < 5000
    assert [bad[key] for key in ("outcome", "Runs", "Failures", "location")] == ["error", 1, 1, "api:double"]
    assert "no such key: n" in bad["error"]


def test_by_default_a_success_logs_a_short_line_and_only_a_failure_is_a_metric(build):
    with LambdaFunction.from_build(build, "plain") as function:
        request = function.invoke(http_event("POST", "/y", {"n": 1})).request_id
        line = function.log
        function.invoke(http_event("POST", "/y", {}))
        [bad] = metric_lines(function)
    assert len(line) <= 145
    good = json.loads(line)
    assert good.keys() == {"flowless_run", "outcome", "pid", "event_id", "Duration"}
    assert (good["outcome"], good["pid"]) == ("ok", request)
    assert bad["_aws"]["CloudWatchMetrics"][0]["Metrics"] == [{"Name": "Failures", "Unit": "Count"}]
    assert [bad[key] for key in ("Failures", "service", "stage", "flow")] == [1, "demo", "dev", "plain"]


def test_blocks_report_what_they_received_sent_and_failed(build):
    with LambdaFunction.from_build(build, "blocks") as function:
        function.invoke([1] * 250)
        function.invoke(
            {"flowless.invoke": 1, "body": [1, 0], "vars": {}, "contentType": None, "timeout": None}
        )
        lines = [line for line in metric_lines(function) if "block" in line]

    def totals(block):
        own = [line for line in lines if line["block"] == block]
        assert all(len(line["Latency"]) == line["Received"] for line in own)
        return [sum(line[key] for line in own) for key in ("Received", "Sent", "Errors")]

    assert (totals("each"), totals("invert"), totals("none")) == ([2, 1, 1], [252, 251, 1], [1, 0, 0])


def test_with_metrics_off_and_a_higher_log_level_nothing_is_logged(build):
    with LambdaFunction.from_build(build, "quiet") as function:
        assert function.invoke({}).response == 1
        assert function.log == ""


def test_the_staleness_alarm_watches_a_metric_that_successes_feed(build):
    with LambdaFunction.from_build(build, "nightly") as function:
        for body in ({"n": 1}, {}):
            function.invoke(
                {"flowless.invoke": 1, "body": body, "vars": {}, "contentType": None, "timeout": None}
            )
        good, bad = metric_lines(function)
    # Lambda's retries of a tick keep its request id, so that cannot be the pid.
    assert good["function_request_id"] != good["pid"]
    resources = json.loads((build / "template.json").read_text())["Resources"].values()
    [alarm] = [r["Properties"] for r in resources if r["Properties"].get("TreatMissingData") == "breaching"]
    [directive] = good["_aws"]["CloudWatchMetrics"]
    assert alarm["Namespace"] == directive["Namespace"]
    assert alarm["Dimensions"] == [{"Name": name, "Value": good[name]} for name in directive["Dimensions"][0]]
    assert {"Name": alarm["MetricName"], "Unit": "Count"} in directive["Metrics"]
    assert (good[alarm["MetricName"]], bad[alarm["MetricName"]]) == (1, 0)
    assert alarm["Period"] * alarm["EvaluationPeriods"] == 26 * 3600
