"""The checkers must be able to fail, or the tests that lean on them prove nothing."""

import pytest

from tests.support.cfn import cfn_lint
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT, needs
from tests.support.iam import Request, simulate
from tests.support.lambda_function import LambdaFunction

HANDLER = """
import os, threading, time, urllib.request

def extension(identifier):
    while True:
        ask("event/next", None, {"Lambda-Extension-Identifier": identifier}).read()
        time.sleep(0.3)

def ask(path, body, headers):
    url = f"http://{os.environ['AWS_LAMBDA_RUNTIME_API']}/2020-01-01/extension/{path}"
    return urllib.request.urlopen(urllib.request.Request(url, body, headers))

registered = ask("register", b'{"events":["INVOKE"]}', {"Lambda-Extension-Name": "slow"})
threading.Thread(target=extension, args=[registered.headers["Lambda-Extension-Identifier"]]).start()

def handler(event, context):
    time.sleep(event.get("sleep", 0))
    return __import__(event["import"]).__name__
"""


def test_a_function_runs_with_only_what_lambda_provides(tmp_path):
    (tmp_path / "app.py").write_text(HANDLER)
    with LambdaFunction(tmp_path, "app.handler", freeze=True) as function:
        first = function.invoke({"import": "json", "padding": "x" * 3_000_000}, settle=False)
        function.settle()
        assert first.response == "json"
        assert first.responded_at < first.extension_next_at
        assert function.invoke({"import": "boto3"}).response == "boto3"
        missing = function.invoke({"import": "yaml"})
        assert missing.failed
        assert missing.response["errorType"] == "ModuleNotFoundError"
        with pytest.raises(TimeoutError):
            function.invoke({"sleep": 5}, timeout=0.2)


def test_a_function_that_cannot_start_says_why(tmp_path):
    with pytest.raises(RuntimeError, match="No module named 'app'"), LambdaFunction(tmp_path, "app.handler"):
        pass


def test_ministack_keeps_accounts_apart(ministack):
    for account in (ACCOUNT, OTHER_ACCOUNT):
        assert ministack.client("sts", account).get_caller_identity()["Account"] == account


def test_cfn_lint_finds_an_unknown_property():
    def queue(**properties):
        return {"Resources": {"Q": {"Type": "AWS::SQS::Queue", "Properties": properties}}}

    assert cfn_lint(queue(DelaySeconds=1)) == []
    assert "Resources/Q/Properties/Delay" in cfn_lint([queue(Delay=1)])[0]


def test_a_send_across_accounts_needs_both_policies():
    role, queue = f"arn:aws:iam::{ACCOUNT}:role/shop", f"arn:aws:sqs:us-east-1:{OTHER_ACCOUNT}:work"
    send = {"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": queue}
    admit = {
        **send,
        "Principal": {"AWS": f"arn:aws:iam::{ACCOUNT}:root"},
        "Condition": {"ArnLike": {"aws:PrincipalArn": role}},
    }
    own, grant = ({"Version": "2012-10-17", "Statement": [statement]} for statement in (send, admit))
    assert simulate(
        [
            Request(role, "sqs:SendMessage", queue, [own], grant),
            Request(role, "sqs:SendMessage", queue, [own]),
            Request(role + "-x", "sqs:SendMessage", queue, [own], grant),
        ]
    ) == ["Allowed", "ImplicitlyDenied", "ImplicitlyDenied"]


def test_a_missing_program_fails_only_in_ci(monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises(pytest.fail.Exception):
        needs("no-such-program")
    monkeypatch.delenv("CI")
    with pytest.raises(pytest.skip.Exception):
        needs("no-such-program")
