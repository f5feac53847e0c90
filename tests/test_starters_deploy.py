"""Each starter deploys as `flowless init` writes it, and then does its job."""

import hashlib
import hmac
import json

import pytest

from tests.support.cli import cli
from tests.support.commands import command
from tests.support.waiting import eventually


@pytest.fixture
def deploy(tmp_path, ministack):
    def deploy(starter):
        folder = tmp_path / f"starter-{starter}"
        command("init", folder, "--template", starter).ok()
        return folder, cli("deploy", folder, "--yes", "--json", env=ministack.env()).ok().json()

    return deploy


def logged(ministack, stack, flow, text):
    function = ministack.client("lambda").get_function_configuration(FunctionName=stack["functions"][flow])
    group = function.get("LoggingConfig", {}).get("LogGroup") or f"/aws/lambda/{function['FunctionName']}"
    return eventually(lambda: any(text in line for line in ministack.logs(group)), 60)


def test_api(deploy, ministack):
    _, stack = deploy("api")
    assert json.loads(ministack.http(stack["apiId"], "GET", "/hello/Ada").body) == {"message": "Hello, Ada!"}


def test_webhook(deploy, ministack):
    folder, stack = deploy("webhook")
    secret = (folder / ".env").read_text().strip().partition("=")[2]
    body = b'{"id": "evt_9"}'
    signed = {"X-Signature": hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}
    assert ministack.http(stack["apiId"], "POST", "/webhook", body).status == 401
    assert ministack.http(stack["apiId"], "POST", "/webhook", body, signed).status == 202
    assert logged(ministack, stack, "handle", "handling event evt_9")


def test_worker(deploy, ministack):
    _, stack = deploy("worker")
    assert ministack.http(stack["apiId"], "POST", "/jobs", {"text": "a b c"}).status == 202
    assert logged(ministack, stack, "work", "counted 3 words")


def test_scheduled(deploy, ministack):
    folder, _ = deploy("scheduled")
    call = ("invoke", folder, "--remote", "--flow", "report", "--data")
    assert (
        cli(*call, '{"at": "2030-01-02T06:30:00Z"}', env=ministack.env()).ok().json()["body"]["day"]
        == "2030-01-02"
    )
    failed = cli(*call, "{}", env=ministack.env())
    assert failed.returncode == 1 and "no such key" in failed.stderr
