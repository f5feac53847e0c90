"""What the emulator cannot show: refusals from AWS, and stacks that are busy or stuck."""

import contextlib
import datetime
import json

import pytest
from botocore.stub import ANY, Stubber

from flowless.aws.account import Account
from flowless.aws.deploy import guards
from flowless.aws.deployed import DeployedStack
from flowless.aws.remote import invoke_remote
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.language.problems import UserError
from tests.support.aws_stub import Stub
from tests.support.environment import ACCOUNT
from tests.support.services import Project, http_flow, worker_flow

STACK_ID = f"arn:aws:cloudformation:us-east-1:{ACCOUNT}:stack/shop-dev/1"
WHEN = datetime.datetime(2027, 1, 2)
NO_CHANGES = "The submitted information didn't contain changes."


@pytest.fixture
def shop(tmp_path):
    return Project(tmp_path).write(http_flow(value="env.KEY"), env=[{"name": "KEY", "default": "x"}])


class Script:
    """AWS's answers, in the order in which each service is called."""

    def __init__(self, project):
        self.service = compile_service(project.folder, "dev", "build")
        self.template = render(self.service)
        account = Account()
        self.clients = {name: account.client(name) for name in ("cloudformation", "sts", "s3", "lambda")}
        self.stubs = {name: Stubber(client) for name, client in self.clients.items()}
        self.cfn = self.stubs["cloudformation"].add_response
        self.stubs["sts"].add_response("get_caller_identity", {"Account": ACCOUNT})
        self.history = []

    def record(self, status, name="shop-dev", **more):
        stack = {"StackName": name, "StackId": STACK_ID, "StackStatus": status, "CreationTime": WHEN}
        self.cfn("describe_stacks", {"Stacks": [stack | more]})

    def stack(self, status):
        self.record(status)
        self.cfn("get_template", {"TemplateBody": json.dumps(self.template)})

    def events(self, *new):
        """Each is the stack's status, or (logical id, status, reason). They come one to a page."""
        for event in new:
            name, status, reason = ("shop-dev", event, "") if isinstance(event, str) else event
            kind = "AWS::CloudFormation::Stack" if name == "shop-dev" else "AWS::Lambda::Function"
            about = {"LogicalResourceId": name, "ResourceStatus": status, "ResourceStatusReason": reason}
            ids = {"StackId": STACK_ID, "StackName": "shop-dev", "EventId": str(len(self.history))}
            self.history.insert(0, {**about, **ids, "ResourceType": kind, "Timestamp": WHEN})
        if len(new) > 1 and len(self.history) > len(new):
            self.cfn("describe_stack_events", {"StackEvents": self.history[:1], "NextToken": "more"})
            self.cfn("describe_stack_events", {"StackEvents": self.history[1:]})
        else:
            self.cfn("describe_stack_events", {"StackEvents": list(self.history)})

    def foundation(self):
        outputs = [
            {"OutputKey": key, "OutputValue": "bucket"}
            for key in ("ArtifactBucket", "FlowlessFoundationVersion")
        ]
        self.record("CREATE_COMPLETE", "flowless-foundation", Outputs=outputs)

    def change_set(self, *descriptions):
        self.foundation()
        self.cfn("create_change_set", {"Id": "change-set", "StackId": STACK_ID})
        for description in descriptions:
            self.cfn("describe_change_set", description)
        if description["Status"] != "FAILED" or "validation" not in description["StatusReason"].lower():
            self.stack("UPDATE_COMPLETE")

    def update_starts(self):
        self.stack("UPDATE_COMPLETE")
        self.change_set({"Status": "CREATE_COMPLETE", "Changes": []})
        owned = {"Bucket": "bucket", "ExpectedBucketOwner": ACCOUNT}
        self.stubs["s3"].add_response("list_objects_v2", {}, {**owned, "Prefix": "shop-dev/code/"})
        for _ in ("bundle", "history"):
            self.stubs["s3"].add_response("put_object", {}, {**owned, "Key": ANY, "Body": ANY})
        self.events("UPDATE_COMPLETE")


@pytest.fixture
def aws(shop, monkeypatch):
    script = Script(shop)
    monkeypatch.setattr(Account, "client", lambda self, service, **config: script.clients[service])
    with contextlib.ExitStack() as stubs:
        for stub in script.stubs.values():
            stubs.enter_context(stub)
        yield script
    script.stubs["cloudformation"].assert_no_pending_responses()


def failure(done):
    assert done.returncode == 1
    return done.stderr[done.stderr.index("error: ") :]


@pytest.mark.parametrize(
    ("unset", "arguments", "expected"),
    [
        (
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
            [],
            "no AWS credentials were found; run `aws configure`",
        ),
        (["AWS_SECRET_ACCESS_KEY"], [], "no AWS credentials were found"),
        (["AWS_REGION", "AWS_DEFAULT_REGION"], [], "no AWS region is set; add --region"),
        ([], ["--profile", "absent"], "`aws configure list-profiles`"),
        ([], ["--region", "not a region"], "region"),
        ([], [], "no answer from http://127.0.0.1:"),
    ],
)
def test_a_missing_setting_names_its_fix(shop, monkeypatch, unset, arguments, expected):
    for name in unset:
        monkeypatch.delenv(name)
    message = failure(shop.deploy(*arguments))
    assert expected in message and message.count("\n") == 1


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("ExpiredToken", "have expired; sign in again"),
        ("InvalidClientTokenId", "does not accept these credentials"),
        ("AccessDenied", "access denied to "),
    ],
)
@pytest.mark.parametrize("name", ["plan", "deploy", "rollback", "destroy"])
@pytest.mark.slow
def test_a_refusal_names_its_fix(shop, monkeypatch, name, code, expected):
    body = f"<ErrorResponse><Error><Code>{code}</Code><Message>No.</Message></Error></ErrorResponse>"
    with Stub(lambda request: (403, {}, body.encode())) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        message = failure(shop.run(name))
    assert expected in message and message.count("\n") == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("é" * 2100, "Lambda allows 4,096"),
        ("{{resolve:ssm:/a}}", "dynamic reference"),
        ("\udcff!", "not UTF-8"),
    ],
)
def test_a_value_that_cannot_arrive_is_refused_before_any_call(shop, monkeypatch, value, expected):
    monkeypatch.setenv("KEY", value)
    message = failure(shop.deploy())
    assert expected in message and "KEY" in message and value not in message


def test_a_deploy_in_progress_is_waited_for(shop, aws):
    aws.stack("UPDATE_IN_PROGRESS")
    aws.events("UPDATE_IN_PROGRESS")
    aws.events()
    aws.events("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "UPDATE_COMPLETE")
    aws.stack("UPDATE_COMPLETE")
    aws.change_set({"Status": "CREATE_PENDING"}, {"Status": "FAILED", "StatusReason": NO_CHANGES})
    aws.stack("UPDATE_COMPLETE")
    aws.cfn("delete_change_set", {})

    output = shop.deploy().ok().stderr

    assert "waiting for that to end" in output and "Nothing changed" in output


def test_a_failed_rollback_is_continued(shop, aws):
    aws.stack("UPDATE_ROLLBACK_FAILED")
    aws.events("UPDATE_ROLLBACK_FAILED")
    aws.cfn("continue_update_rollback", {}, {"StackName": STACK_ID})
    aws.events("UPDATE_ROLLBACK_IN_PROGRESS", "UPDATE_ROLLBACK_COMPLETE")
    aws.stack("UPDATE_ROLLBACK_COMPLETE")
    aws.change_set({"Status": "FAILED", "StatusReason": "No updates are to be performed."})
    aws.stack("UPDATE_ROLLBACK_COMPLETE")
    aws.cfn("delete_change_set", {})
    shop.deploy().ok()


def test_a_plan_leaves_a_failed_rollback_alone_and_names_the_step(shop, aws):
    aws.stack("UPDATE_ROLLBACK_FAILED")
    aws.events(
        ("Cause", "UPDATE_FAILED", "first"),
        "UPDATE_ROLLBACK_IN_PROGRESS",
        ("Stuck", "UPDATE_FAILED", "its role is gone"),
        "UPDATE_ROLLBACK_FAILED",
    )
    aws.events()

    message = failure(shop.run("plan"))

    assert "Stuck: its role is gone" in message
    assert message.endswith("rollback --stack-name shop-dev --region us-east-1 --resources-to-skip Stuck\n")


@pytest.mark.parametrize(
    ("status", "step"),
    [
        ("ROLLBACK_FAILED", "flowless destroy"),
        ("DELETE_FAILED", "flowless destroy"),
        ("UPDATE_FAILED", "rollback-stack"),
    ],
)
def test_other_stuck_states_name_the_step(shop, aws, status, step):
    aws.stack(status)
    aws.events(status)
    aws.events()
    assert step in failure(shop.deploy())


def test_early_validation_gives_its_details(shop, aws):
    aws.stack("CREATE_COMPLETE")
    aws.change_set({"Status": "FAILED", "StatusReason": "The following hook(s)/validation failed"})
    taken = {"LogicalResourceId": "Logs", "ValidationStatusReason": "already exists"}
    aws.cfn(
        "describe_events",
        {"OperationEvents": [taken]},
        {"ChangeSetName": "change-set", "StackName": "shop-dev"},
    )
    aws.cfn("delete_change_set", {})
    assert "Logs: already exists" in failure(shop.deploy())


def test_every_page_of_a_change_set_is_read_and_a_possible_replacement_is_guarded(shop, aws):
    aws.template["Resources"]["Db"] = {"Type": "AWS::RDS::DBInstance"}
    shop.write(http_flow(), aws={"resources": {"Db": {"Type": "AWS::RDS::DBInstance"}}})
    change = {"Action": "Modify", "LogicalResourceId": "Db", "Replacement": "Conditional"}
    aws.stack("CREATE_COMPLETE")
    aws.change_set(
        {"Status": "CREATE_COMPLETE", "Changes": [], "NextToken": "more"},
        {"Status": "CREATE_COMPLETE", "Changes": [{"ResourceChange": change}]},
    )
    database = {"LogicalResourceId": "Db", "PhysicalResourceId": "db", "ResourceType": "AWS::RDS::DBInstance"}
    database |= {"LastUpdatedTimestamp": WHEN, "ResourceStatus": "CREATE_COMPLETE"}
    aws.cfn("list_stack_resources", {"StackResourceSummaries": [], "NextToken": "more"})
    aws.cfn("list_stack_resources", {"StackResourceSummaries": [database]})
    aws.cfn("delete_change_set", {})
    refused = shop.deploy()
    assert "Db (AWS::RDS::DBInstance) may hold data" in failure(refused)
    assert refused.stderr.count("may hold data") == 1


def test_a_failure_gives_its_cause_without_the_values_that_aws_quotes(shop, aws, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-marker")
    aws.update_starts()
    aws.cfn("execute_change_set", {})
    aws.events()
    aws.events(
        "UPDATE_IN_PROGRESS",
        (
            "One",
            "UPDATE_FAILED",
            'Resource handler returned message: "Too big. String measured: {"KEPT":"old"}"',
        ),
        ("Two", "UPDATE_FAILED", "cannot use hunter2-marker (Service: Lambda, Status Code: 400)"),
        ("Three", "UPDATE_FAILED", "Resource update cancelled"),
        "UPDATE_ROLLBACK_IN_PROGRESS",
        "UPDATE_ROLLBACK_COMPLETE",
    )
    assert ":\n  One: Too big.\n  Two: cannot use ***\nThe previous version" in failure(shop.deploy())


def test_a_plan_that_another_deploy_overtook_is_not_carried_out(shop, aws):
    aws.update_starts()
    aws.stubs["cloudformation"].add_client_error("execute_change_set", "InvalidChangeSetStatus")
    aws.cfn("delete_change_set", {})
    assert "another deploy changed the stack" in failure(shop.deploy())


def test_a_deploy_that_starts_during_the_build_is_named(shop, aws):
    aws.stack("UPDATE_COMPLETE")
    aws.foundation()
    aws.stubs["cloudformation"].add_client_error("create_change_set", "ValidationError", "can not be updated")
    aws.stack("UPDATE_IN_PROGRESS")
    assert "another deploy changed the stack" in failure(shop.deploy())


def test_an_interrupt_says_that_the_update_carries_on(shop, aws):
    def interrupt(**_):
        raise KeyboardInterrupt

    aws.update_starts()
    aws.cfn("execute_change_set", {})
    events = aws.clients["cloudformation"].meta.events
    events.register(
        "after-call.cloudformation.ExecuteChangeSet",
        lambda **_: events.register_first("provide-client-params.*.DescribeStackEvents", interrupt),
    )

    done = shop.deploy()

    assert done.returncode == 130 and "CloudFormation carries on" in done.stderr


def test_destroy_never_empties_a_bucket_whose_name_the_stack_failed_to_take(shop, aws):
    aws.template["Resources"]["Photos"] = {"Type": "AWS::S3::Bucket"}
    theirs = {
        "LogicalResourceId": "Photos",
        "PhysicalResourceId": "theirs",
        "ResourceType": "AWS::S3::Bucket",
    }
    theirs |= {"LastUpdatedTimestamp": WHEN, "ResourceStatus": "CREATE_FAILED"}
    aws.stack("ROLLBACK_FAILED")
    aws.cfn("list_stack_resources", {"StackResourceSummaries": [theirs]})
    aws.events("ROLLBACK_FAILED")
    aws.cfn("delete_stack", {})
    aws.events("DELETE_COMPLETE")
    aws.stubs["cloudformation"].add_client_error("describe_stacks", "ValidationError", "Stack does not exist")
    # No answer of S3's is scripted, so any call to it fails the command.
    shop.run("destroy", "--yes", "--delete-data").ok()


def test_a_replaced_bucket_keeps_what_arrives_during_the_update(shop, aws):
    def photos_is(name):
        found = {"LogicalResourceId": "Photos", "PhysicalResourceId": name, "ResourceType": "AWS::S3::Bucket"}
        found |= {"LastUpdatedTimestamp": WHEN, "ResourceStatus": "CREATE_COMPLETE"}
        aws.cfn("list_stack_resources", {"StackResourceSummaries": [found]})

    aws.template["Resources"]["Photos"] = {"Type": "AWS::S3::Bucket"}
    shop.write(http_flow(), aws={"resources": {"Photos": {"Type": "AWS::S3::Bucket"}}})
    change = {"Action": "Modify", "LogicalResourceId": "Photos", "Replacement": "True"}
    aws.stack("CREATE_COMPLETE")
    aws.change_set({"Status": "CREATE_COMPLETE", "Changes": [{"ResourceChange": change}]})
    photos_is("old")
    s3 = aws.stubs["s3"].add_response
    for operation in ("list_object_versions", "list_objects_v2", "put_object"):
        s3(operation, {})
    for operation in ("list_object_versions", "put_object"):
        s3(operation, {})
    aws.events("CREATE_COMPLETE")
    aws.cfn("execute_change_set", {})
    aws.events("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
    aws.stack("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
    photos_is("new")
    # No answer is scripted for a deletion.
    s3("list_object_versions", {"Versions": [{"Key": "cat.png", "VersionId": "null", "Size": 3}]})
    aws.events(("Photos", "DELETE_FAILED", "not empty"), "UPDATE_COMPLETE")
    aws.stack("UPDATE_COMPLETE")

    assert "could not be removed:\n  resource Photos" in shop.deploy().ok().stderr


def test_a_table_with_too_much_bookkeeping_to_look_through_is_taken_to_hold_data(shop, monkeypatch):
    record = {"StackName": "shop-dev", "StackId": STACK_ID, "StackStatus": "CREATE_COMPLETE"}
    template = render(compile_service(shop.write(worker_flow()).folder, "dev", "build"))

    def empty_page(_):
        return 200, {}, json.dumps({"Count": 0, "LastEvaluatedKey": {"pk": {"S": str(len(server.requests))}}})

    with Stub(empty_page) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        stack = DeployedStack(Account(), record, template)
        stack.physical_ids = {"StateTable": "state"}
        [loss] = guards.losses(stack, ["StateTable"])
    assert str(loss) == "table state holds more items than can be looked through"


def test_a_plan_of_a_new_stack_waits_until_its_empty_stack_is_gone(shop, aws):
    def absent():
        aws.stubs["cloudformation"].add_client_error("describe_stacks", "ValidationError", "does not exist")

    absent()
    outputs = [
        {"OutputKey": key, "OutputValue": "b"} for key in ("ArtifactBucket", "FlowlessFoundationVersion")
    ]
    aws.record("CREATE_COMPLETE", "flowless-foundation", Outputs=outputs)
    absent()
    aws.cfn("create_change_set", {"Id": "change-set", "StackId": STACK_ID})
    aws.cfn("describe_change_set", {"Status": "CREATE_COMPLETE", "Changes": []})
    aws.record("REVIEW_IN_PROGRESS")
    aws.cfn("delete_change_set", {})
    aws.record("REVIEW_IN_PROGRESS")
    aws.cfn("list_change_sets", {"Summaries": []})
    aws.cfn("delete_stack", {})
    aws.record("DELETE_IN_PROGRESS")
    aws.record("DELETE_COMPLETE")
    shop.run("plan").ok()


def test_a_stack_from_a_newer_release_is_not_misread(shop, aws):
    aws.template["Metadata"]["Flowless"]["Version"] += 1
    aws.stack("CREATE_COMPLETE")
    assert "a newer flowless" in failure(shop.deploy())


def test_a_remote_run_is_never_retried(shop, monkeypatch):
    service = compile_service(shop.folder, "dev", "build")
    record = {"StackName": "shop-dev", "StackId": STACK_ID, "StackStatus": "CREATE_COMPLETE"}
    monkeypatch.setattr(
        DeployedStack, "find", lambda account, *_: DeployedStack(account, record, render(service))
    )
    with Stub(lambda request: (500, {}, b"{}")) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        with pytest.raises(UserError):
            invoke_remote(Account(), service, "hello", {})
        assert len(server.requests) == 1
