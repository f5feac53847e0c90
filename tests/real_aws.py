"""Tries on a real account what no emulator can confirm, and prints what it finds. It never runs by itself.

    AWS_PROFILE=sandbox AWS_DEFAULT_REGION=eu-west-1 python -m tests.real_aws --other-profile sandbox2

Each check deploys a small service under a random stage, with public routes, and then removes it.
"""

import argparse
import http.client
import json
import secrets
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import boto3

from flowless.compiler.compile import compile_service
from flowless.local.gateway import Gateway
from flowless.local.world import World
from tests.support.cli import cli
from tests.support.environment import ROOT
from tests.support.services import Project, http_flow
from tests.support.waiting import eventually


class Skipped(Exception):
    pass


class Cloud:
    """The accounts to try things on. `other` has the environment variables of a second one."""

    def __init__(self, folder, other=None, idle=400, pause=2):
        self.folder, self.other, self.idle, self.pause = Path(folder), other, idle, pause
        self.stage = f"proof{secrets.token_hex(3)}"

    def request(self, stack, method, path, body=None):
        """The status and the JSON answer. The path is sent as it is written."""
        with closing(http.client.HTTPSConnection(urlsplit(stack["apiUrl"]).netloc, timeout=35)) as connection:
            connection.request(method, path, body and json.dumps(body), {"content-type": "application/json"})
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")

    def url(self, stack):
        return stack["apiUrl"]

    def account(self, env):
        session = boto3.Session(profile_name=(env or {}).get("AWS_PROFILE"))
        return session.client("sts").get_caller_identity()["Account"]

    def project(self, name):
        return Project(self.folder / name, name)

    def flowless(self, name, *args, env=None):
        print(f"  flowless {name}", flush=True)
        return cli(name, *args, "--stage", self.stage, "--json", env=env, timeout=1800).ok().json()

    @contextmanager
    def deployed(self, path, env=None):
        try:
            yield self.flowless("deploy", path, "--yes", env=env)
        finally:
            self.flowless("destroy", path, "--yes", "--delete-data", env=env)

    def wait_for_log(self, stack, flow, text):
        pages = boto3.Session().client("logs").get_paginator("filter_log_events")

        def has_logged():
            time.sleep(self.pause)
            found = pages.paginate(logGroupName=f"/aws/lambda/{stack['functions'][flow]}")
            return any(text in event["message"] for page in found for event in page["events"])

        eventually(has_logged, 240, f"the line '{text}' of {flow}")


def route(name, *blocks, **settings):
    source = {"type": "http", "settings": {"path": f"/{name}", **settings}}
    return {"name": name, "source": source, "process": list(blocks)}


def payload(value):
    return {"type": "set-payload", "value": value}


def round_trip(cloud):
    """A request reaches two workers, a second plan is empty, and destroy leaves nothing."""
    sample = ROOT / "samples/orders"
    with cloud.deployed(sample) as stack:
        order = cloud.request(stack, "POST", "/orders", {"amount": 150})[1]["id"]
        cloud.wait_for_log(stack, "billing", "invoiced 150")
        cloud.wait_for_log(stack, "shipping", f"{order} by express")
        assert cloud.flowless("plan", sample)["action"] == "none", "the second plan has changes"
    assert cloud.flowless("destroy", sample, "--yes")["action"] == "none", "something is left"


def paths(cloud):
    """API Gateway decodes unusual paths as local runs do."""
    project = cloud.project("paths").write(http_flow(value="vars.rest", path="/echo/{rest...}"))
    gateway, different = Gateway(World([compile_service(project.folder)])), []
    with cloud.deployed(project.folder) as stack:
        for path in ("/echo/a%20b", "/echo/a%2Fb", "/echo/100%25", "/echo/%2541", "/echo/a%3Fb", "//echo/a"):
            local = gateway.request("GET", path)
            here, there = (local.status, json.loads(local.body)), cloud.request(stack, "GET", path)
            if here != there:
                different.append(f"{path} gives {there}, and locally {here}")
    assert not different, "; ".join(different)


def throttles(cloud):
    """A throttled route's variable can be renamed, and the service's throttle removed."""
    project, own = cloud.project("throttles"), {"aws": {"throttle": {"rate": 3}}}
    project.write(http_flow(path="/a/{x}", **own), aws={"throttle": {"rate": 5}})
    with cloud.deployed(project.folder) as stack:
        cloud.flowless("deploy", project.write(http_flow(path="/a/{y}", **own)).folder, "--yes")
        stage = boto3.Session().client("apigatewayv2").get_stage(ApiId=stack["apiId"], StageName="$default")
    assert stage["DefaultRouteSettings"]["ThrottlingRateLimit"] > 5, stage["DefaultRouteSettings"]
    assert "GET /a/{y}" in stage["RouteSettings"] and "GET /a/{x}" not in stage["RouteSettings"]


def topics(cloud):
    """A topic delivers to a queue that has SQS's own encryption."""
    source = {"type": "events", "settings": {"subject": "news"}}
    listener = {"name": "listener", "source": source, "process": [{"type": "log", "message": "body.text"}]}
    project = cloud.project("topics").write(
        route("tell", {"type": "publish-event", "subject": '"news"'}), listener
    )
    with cloud.deployed(project.folder) as stack:
        cloud.request(stack, "POST", "/tell", {"text": "heard it"})
        cloud.wait_for_log(stack, "listener", "heard it")


def other_account(cloud):
    """The queue and bucket policies, and SQS's encryption, admit a sender in another account."""
    if cloud.other is None:
        raise Skipped("it needs --other-profile")
    source = {"type": "queue", "settings": {"subject": "work"}}
    allow = [{"account": cloud.account(None), "service": "sender"}]
    consumer = cloud.project("consumer").write(
        {"name": "measure", "source": source, "process": [payload('{"size": size(body.text)}')]},
        queues=[{"subject": "work", "allow": allow}],
    )
    ask = {"type": "queue-dispatch", "subject": '"work"', "awaitReply": True, "timeout": "25s"}
    sender = cloud.project("sender").write(
        route("ask", ask, maxBodyBytes=3_000_000),
        queues=[{"subject": "work", "service": "consumer", "account": cloud.account(cloud.other)}],
    )
    with cloud.deployed(consumer.folder, cloud.other), cloud.deployed(sender.folder) as stack:
        # The second is too large for a queue, so it goes through the bucket.
        for size in (10, 2_000_000):
            answer = cloud.request(stack, "POST", "/ask", {"text": "x" * size})
            assert answer == (200, {"size": size}), answer


def idle_connection(cloud):
    """A frozen function notices that a server has closed its connection, before a POST uses it again."""
    server = cloud.project("server").write(route("echo", payload("body")))
    with cloud.deployed(server.folder) as served:
        api = {"name": "api", "type": "http-client", "settings": {"baseURL": cloud.url(served)}}
        post = {"type": "rest", "connector": "api", "method": "POST", "path": "/echo", "body": "body"}
        with cloud.deployed(
            cloud.project("client").write(route("call", post), connectors=[api]).folder
        ) as stack:
            for wait in (0, cloud.idle):
                time.sleep(wait)
                answer = cloud.request(stack, "POST", "/call", {"n": 1})
                assert answer == (200, {"n": 1}), f"after {wait} s: {answer}"


def promotion(cloud):
    """A build is deployed as it is, and a provisioned alias follows a change of an env value."""
    top = {"env": [{"name": "WORD", "default": "first"}], "aws": {"provisionedConcurrency": 1}}
    folder = cloud.project("promotion").write(http_flow(value="env.WORD"), **top).folder
    with cloud.deployed(folder) as stack:
        cli("build", folder, "--out", folder / "build").ok()
        for word in ("second", "third"):
            cloud.flowless("deploy", "--from", folder / "build", "--yes", env={"WORD": word})
            answer = cloud.request(stack, "GET", "/hello")
            assert answer == (200, {"said": word}), answer


CHECKS = [round_trip, paths, throttles, topics, other_account, idle_connection, promotion]


def run(cloud, checks=CHECKS):
    """What each check found, by its name: `confirmed`, or why not."""
    found = {}
    for check in checks:
        print(f"{check.__name__}: {check.__doc__}", flush=True)
        try:
            check(cloud)
            found[check.__name__] = "confirmed"
        except Skipped as reason:
            found[check.__name__] = f"skipped, since {reason}"
        except Exception as error:
            found[check.__name__] = f"NOT CONFIRMED: {type(error).__name__}: {error}"
        print(f"  {found[check.__name__]}", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="CHECK", help=", ".join(each.__name__ for each in CHECKS))
    parser.add_argument("--other-profile", help="the profile of a second account, in the same region")
    options = parser.parse_args()
    checks = [each for each in CHECKS if each.__name__ in options.names or not options.names]
    if len(checks) < len(set(options.names)):
        parser.error(f"the checks are {', '.join(each.__name__ for each in CHECKS)}")
    with tempfile.TemporaryDirectory() as folder:
        found = run(Cloud(folder, options.other_profile and {"AWS_PROFILE": options.other_profile}), checks)
    print("", *(f"{name}: {result}" for name, result in found.items()), sep="\n")
    return any(result.startswith("NOT") for result in found.values())


if __name__ == "__main__":
    sys.exit(main())
