"""A stack's life on the emulator: plans, updates, data guards, rollback and destroy."""

import json
import os
import pty
import subprocess

import pytest

from flowless.aws.deploy import operations
from flowless.aws.deploy.change_set import ChangeSet
from flowless.aws.deploy.release import Release
from tests.support.cli import FLOWLESS
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT
from tests.support.services import Project, http_flow, worker_flow
from tests.support.waiting import eventually

TABLE = {
    "Type": "AWS::DynamoDB::Table",
    "Properties": {
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
    },
}
ABSENT = {"AuthType": "AWS_IAM", "TargetFunctionArn": "absent"}
BROKEN = {"resources": {"Broken": {"Type": "AWS::Lambda::Url", "Properties": ABSENT}}}


def stack_names(ministack, **where):
    stacks = ministack.client("cloudformation", **where).describe_stacks()["Stacks"]
    return {stack["StackName"] for stack in stacks if stack["StackStatus"] != "DELETE_COMPLETE"}


def said(ministack, stack, path="/hello"):
    return ministack.http(stack["apiId"], "GET", path).json()["said"]


def physical_id(ministack, stack, logical_id):
    found = ministack.client("cloudformation").describe_stack_resource(
        StackName=stack["stack"], LogicalResourceId=logical_id
    )
    return found["StackResourceDetail"]["PhysicalResourceId"]


def leave_waiting(ministack, stack, flow, numbers):
    """Stop the flow's consumption, and put messages on its queue."""
    functions = ministack.client("lambda")
    for mapping in functions.list_event_source_mappings(FunctionName=stack["functions"][flow])[
        "EventSourceMappings"
    ]:
        functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=False)
    for number in numbers:
        ministack.client("sqs").send_message(
            QueueUrl=stack["queues"]["work"], MessageBody=json.dumps({"n": number})
        )


def test_one_changed_flow_is_all_that_is_uploaded_and_updated_and_it_rolls_back(ministack, project):
    stack = project.write(http_flow(value='"one"'), http_flow("other")).deploy().ok().json()
    assert "no earlier deploy" in project.run("rollback", "--yes").stderr

    other = ministack.client("lambda").get_function_configuration(FunctionName=stack["functions"]["other"])

    project.write(http_flow(value='"two"'), http_flow("other"))
    assert project.changes() == [("change", "flow", "hello", "code")]
    update = project.deploy().ok()
    assert "uploading 1 of 2 bundles" in update.stderr
    assert "updated flow hello" in update.stderr and "flow other" not in update.stderr
    assert said(ministack, stack) == "two"
    after = ministack.client("lambda").get_function_configuration(FunctionName=stack["functions"]["other"])
    assert after["LastModified"] == other["LastModified"]

    project.write(http_flow(value='"three"'), http_flow("other"), http_flow("extra")).deploy().ok()
    project.write(http_flow(value="no such (expression"))
    for expected in ("two", "one"):
        back = project.run("rollback", "--yes", "--json").ok()
        assert set(back.json()["functions"]) == {"hello", "other"}
        assert said(ministack, stack) == expected


def test_waiting_messages_outlive_a_rename_and_stop_a_removal(ministack, project):
    project.write(http_flow()).deploy().ok()
    stack = project.write(http_flow(), worker_flow()).deploy().ok().json()
    leave_waiting(ministack, stack, "worker", [1, 2, 3])
    assert "queue work holds 3 messages" in project.run("rollback", "--yes").stderr

    renamed = project.write(http_flow(), worker_flow("clerk")).deploy().ok().json()

    assert renamed["queues"] == stack["queues"]
    group = f"/aws/lambda/{renamed['functions']['clerk']}"
    eventually(lambda: all(f"handled {n}" in "".join(ministack.logs(group)) for n in (1, 2, 3)))
    eventually(lambda: not project.write(http_flow()).run("plan", "--json").ok().json()["losses"])
    leave_waiting(ministack, renamed, "clerk", [4, 5])
    for refused in (project.deploy(), project.run("destroy", "--yes")):
        assert refused.returncode == 1
        assert "queue work holds 2 messages" in refused.stderr and "--delete-data" in refused.stderr
    project.write(http_flow(), worker_flow("clerk"), queues=[{"subject": "work", "fifo": True}])
    assert "queue work holds 2 messages" in project.deploy().stderr

    assert project.write(http_flow()).deploy("--delete-data").ok().json()["queues"] == {}
    project.run("destroy", "--yes").ok()
    assert stack["stack"] not in stack_names(ministack)
    bucket = physical_id(ministack, {"stack": "flowless-foundation"}, "ArtifactBucket")
    assert not ministack.client("s3").list_objects_v2(Bucket=bucket, Prefix=stack["stack"])["KeyCount"]
    assert "is not deployed" in project.run("destroy", "--yes").ok().stdout


@pytest.mark.parametrize("change", ["remove", "reorder", "destroy"])
def test_a_message_that_arrives_during_the_change_is_kept_and_handled(
    ministack, project, monkeypatch, change
):
    stack = project.write(http_flow(), worker_flow()).deploy().ok().json()
    execute = ChangeSet.execute

    def execute_after_a_send(change_set):
        monkeypatch.setattr(ChangeSet, "execute", execute)
        leave_waiting(ministack, stack, "worker", [7])
        execute(change_set)

    monkeypatch.setattr(ChangeSet, "execute", execute_after_a_send)
    if change == "reorder":
        project.write(http_flow(), worker_flow(), queues=[{"subject": "work", "fifo": True}])
    else:
        project.write(http_flow())
    name = "destroy" if change == "destroy" else "deploy"

    halted = project.run(name, "--yes")

    assert halted.returncode == 1 and f"data arrived during this {name}" in halted.stderr
    assert "queue work holds 1 message" in halted.stderr
    assert "queue work holds 1 message" in project.run(name, "--yes").stderr
    assert "the last change is unfinished" in project.run("status").ok().stdout
    project.run("rollback", "--yes").ok()
    eventually(lambda: "handled 7" in "".join(ministack.logs(f"/aws/lambda/{stack['functions']['worker']}")))
    eventually(lambda: project.run(name, "--yes").returncode == 0)
    left = ministack.client("sqs").list_queues(QueueNamePrefix=project.name).get("QueueUrls", [])
    assert [url for url in left if not url.endswith(".fifo")] == []
    if name == "deploy":
        assert project.run("rollback", "--yes", "--json").ok().json()["queues"] == stack["queues"]


def test_a_plan_that_was_overtaken_takes_no_step(ministack, project, monkeypatch):
    project.write(http_flow()).deploy().ok()
    prepare = Release.prepare

    def prepare_after_another_deploy(release):
        monkeypatch.setattr(Release, "prepare", prepare)
        project.write(http_flow(value='"theirs"')).deploy().ok()
        prepare(release)

    monkeypatch.setattr(Release, "prepare", prepare_after_another_deploy)

    assert "another deploy changed the stack" in project.write(http_flow(), worker_flow()).deploy().stderr
    assert not ministack.client("sqs").list_queues(QueueNamePrefix=project.name).get("QueueUrls")


def test_a_failed_update_does_not_take_away_the_queue_that_it_added(ministack, project):
    project.write(http_flow()).deploy().ok()

    failed = project.write(http_flow(), worker_flow(), aws=BROKEN).deploy()

    assert "UPDATE_ROLLBACK_COMPLETE" in failed.stderr
    sqs = ministack.client("sqs")
    url = min(sqs.list_queues(QueueNamePrefix=project.name)["QueueUrls"], key=len)
    sqs.send_message(QueueUrl=url, MessageBody='{"n": 8}')
    assert "queue work holds 1 message" in project.write(http_flow()).deploy().stderr
    stack = project.write(http_flow(), worker_flow()).deploy().ok().json()
    eventually(lambda: "handled 8" in "".join(ministack.logs(f"/aws/lambda/{stack['functions']['worker']}")))
    assert project.run("rollback", "--yes", "--json", "--delete-data").ok().json()["queues"] == {}
    assert project.write(http_flow()).changes() == []


def test_a_failed_first_deploy_keeps_the_queue_that_another_service_could_send_to(ministack, project):
    allow = [{"subject": "work", "allow": [{"account": OTHER_ACCOUNT}]}]

    failed = project.write(worker_flow(), queues=allow, aws=BROKEN).deploy()

    assert "deploy again, which does what is left" in failed.stderr
    sqs = ministack.client("sqs")
    url = min(sqs.list_queues(QueueNamePrefix=project.name)["QueueUrls"], key=len)
    sqs.send_message(QueueUrl=url, MessageBody='{"n": 9}')
    assert "unfinished" in project.run("status").ok().stdout
    assert "queue work holds 1 message" in project.run("destroy", "--yes").stderr
    stack = project.write(worker_flow(), queues=allow).deploy().ok().json()
    eventually(lambda: "handled 9" in "".join(ministack.logs(f"/aws/lambda/{stack['functions']['worker']}")))
    assert "no earlier deploy" in project.run("rollback", "--yes").stderr


def test_an_empty_queue_of_the_users_own_is_not_replaced_unasked(project):
    def write(name, **more):
        queue = {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": f"{project.name}-{name}"}, **more}
        return project.write(http_flow(), aws={"resources": {"Mine": queue}})

    write("old").deploy().ok()
    assert "Mine (AWS::SQS::Queue) may gain data while it is replaced" in write("new").deploy().stderr
    assert write("new", UpdateReplacePolicy="Retain").run("plan", "--json").ok().json()["losses"] == []


def test_stored_objects_stop_a_destroy(ministack, project):
    flow = http_flow()
    flow["process"].append({"type": "object-write", "settings": {"key": '"greeting"'}})
    stack = project.write(flow).deploy().ok().json()
    assert said(ministack, stack) == "hi"

    assert "table state holds 1 item (object)" in project.run("destroy", "--yes").stderr

    project.run("destroy", "--yes", "--delete-data").ok()


def test_bookkeeping_does_not_stop_a_destroy(ministack, project):
    stack = project.write(worker_flow()).deploy().ok().json()
    table = physical_id(ministack, stack, "StateTable")
    for key in ("inbox#work#1", "tick#daily", "throttle#api"):
        item = {"pk": {"S": key}, "sk": {"S": "-"}}
        ministack.client("dynamodb").put_item(TableName=table, Item=item)
    project.run("destroy", "--yes").ok()


def test_the_users_resources_reach_flows_and_are_guarded_too(ministack, project):
    def write(**resources):
        aws = {"resources": resources, "deployedEnv": {"TABLE": {"Fn::Sub": "is ${Guests}"}}}
        return project.write(http_flow(value="env.TABLE"), env=[{"name": "TABLE"}], aws=aws)

    stack = write(Guests=TABLE, Photos={"Type": "AWS::S3::Bucket"}).deploy().ok().json()
    table, bucket = (physical_id(ministack, stack, name) for name in ("Guests", "Photos"))
    assert said(ministack, stack) == f"is {table}"
    ministack.client("dynamodb").put_item(TableName=table, Item={"id": {"S": "1"}})
    ministack.client("s3").put_object(Bucket=bucket, Key="cat.png", Body=b"cat")

    assert "Photos (AWS::S3::Bucket) holds 1 object" in write(Guests=TABLE).deploy().stderr
    project.deploy("--delete-data").ok()
    assert bucket not in [found["Name"] for found in ministack.client("s3").list_buckets()["Buckets"]]
    assert "Guests (AWS::DynamoDB::Table) holds 1 item" in project.run("destroy", "--yes").stderr

    write(Guests={**TABLE, "DeletionPolicy": "Retain"}).deploy().ok()
    project.run("destroy", "--yes").ok()
    assert ministack.client("dynamodb").scan(TableName=table)["Count"] == 1


def test_a_plan_speaks_of_routes_access_schedules_and_grants_and_changes_nothing(ministack, project):
    cron = {
        "name": "tick",
        "source": {"type": "cron", "settings": {"schedule": "0 0 6 * * *"}},
        "process": [],
    }
    project.write(http_flow(aws={"authorizer": "iam"}), http_flow("old")).deploy().ok()
    allow = [{"subject": "work", "allow": [{"account": OTHER_ACCOUNT, "service": "till"}]}]
    reads = {
        "permissions": [{"actions": "s3:GetObject", "resources": "arn:aws:s3:::prices/*"}],
        "memory": 512,
    }
    cron["process"] = http_flow()["process"]
    alarms = {"alarms": {"topic": f"arn:aws:sns:us-east-1:{ACCOUNT}:on-call"}}
    project.write(http_flow(aws=reads), worker_flow(aws=alarms), cron, queues=allow)

    plan = project.run("plan").ok().stdout

    for line in (
        "~ flow hello: memory 1024 -> 512",
        "- flow old: with its logs",
        "~ route GET /hello: to hello, PUBLIC (was to hello, needs an IAM signature)",
        "- route GET /old",
        "+ queue work: to worker",
        "+ schedule of tick: cron(0 6 * * ? *) UTC",
        "+ alarm on work: dead-letters",
        "+ iam hello may s3:GetObject on arn:aws:s3:::prices/*",
        f"+ cross-service till (stage dev) in account {OTHER_ACCOUNT} may send to queue work",
    ):
        assert f"  {line}\n" in plan
    assert project.run("plan").ok().stdout == plan


def test_a_plan_says_how_a_renamed_subscriber_keeps_its_queue(project):
    def write(name, **more):
        source = {"type": "events", "settings": {"subject": "placed", **more}}
        return project.write({**worker_flow(name), "source": source})

    write("notify").deploy().ok()
    assert "if its source says `subscription: notify`" in write("announce").run("plan").ok().stdout
    assert "queue" not in [
        kind for action, kind, *_ in write("announce", subscription="notify").changes() if action == "remove"
    ]


def test_without_consent_nothing_is_created(ministack, project):
    project.write(http_flow())
    project.run("plan", "--region", "eu-north-1").ok()
    refused = project.run("deploy", "--region", "eu-north-1")
    assert refused.returncode == 1
    assert "no terminal" in refused.stderr and "--yes" in refused.stderr
    assert stack_names(ministack, region="eu-north-1") == set()

    project.deploy("--stage", "other").ok()
    project.run("plan").ok()
    assert project.run("deploy").returncode == 1
    assert f"{project.name}-dev" not in stack_names(ministack)


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 1), (b"y\n", 0)])
def test_a_terminal_is_asked(ministack, project, answer, status):
    project.write(http_flow())
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = subprocess.run(
        [FLOWLESS, "deploy", project.folder], stdin=terminal, capture_output=True, text=True
    )
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, "[y/N]" in done.stderr) == (status, True)
    assert (f"{project.name}-dev" in stack_names(ministack)) == (status == 0)


def test_another_stack_of_that_name_is_left_alone(ministack, project):
    template = json.dumps({"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}})
    cloudformation = ministack.client("cloudformation")
    cloudformation.create_stack(StackName=f"{project.name}-dev", TemplateBody=template)
    cloudformation.create_change_set(
        StackName=f"{project.name}-review",
        TemplateBody=template,
        ChangeSetName="mine",
        ChangeSetType="CREATE",
    )
    project.write(http_flow())
    for arguments in (["plan"], ["deploy", "-y"], ["rollback", "-y"], ["destroy", "-y", "--delete-data"]):
        assert "was not created by flowless" in project.run(*arguments).stderr
    assert "was not created by flowless" in project.deploy("--stage", "review").stderr

    project.deploy("--stage", "eu-prod").ok()
    namesake = Project(project.folder / "other", f"{project.name}-eu").write(http_flow())
    assert "belongs to service" in namesake.run("destroy", "--yes", "--stage", "prod").stderr


@pytest.mark.parametrize(
    ("pin", "expected"),
    [
        (
            {"account": OTHER_ACCOUNT},
            f"pinned to account {OTHER_ACCOUNT}, but these credentials belong to {ACCOUNT}",
        ),
        ({"region": "eu-west-1"}, "add --region eu-west-1"),
    ],
)
def test_a_pinned_stage_refuses_other_credentials(ministack, project, pin, expected):
    project.write(http_flow(), aws={"stages": {"prod": pin}})
    for name in ("deploy", "rollback", "destroy"):
        refused = project.run(name, "--stage", "prod", "--yes")
        assert refused.returncode == 1 and expected in refused.stderr
    project.run("plan").ok()


def test_a_failed_first_deploy_and_a_failed_update_are_both_put_right_by_the_next(ministack, project):
    first = project.write(http_flow(), aws=BROKEN).deploy()
    assert first.returncode == 1 and "ROLLBACK_COMPLETE" in first.stderr
    assert "Broken (AWS::Lambda::Url): Lambda function not found: absent" in first.json()["error"]
    stack = project.write(http_flow(value='"one"')).deploy().ok().json()

    update = project.write(http_flow(value='"two"'), aws=BROKEN).deploy()
    assert "UPDATE_ROLLBACK_COMPLETE" in update.stderr and "serving again" in update.stderr
    assert said(ministack, stack) == "one"
    assert project.write(http_flow(value='"three"')).deploy().ok().json()["apiId"] == stack["apiId"]


def test_a_large_service_with_awkward_names_deploys(ministack, project):
    project.name = f"9 Läden/{project.name}_{'x' * 120}"
    flows = [http_flow(f"{'long name ' * 9}{number}", str(number), f"/n{number}") for number in range(24)]

    stack = project.write(*flows).deploy().ok().json()

    assert len(set(stack["functions"].values())) == 24
    assert said(ministack, stack, "/n23") == 23
    assert project.changes() == []


@pytest.mark.parametrize("is_first", [True, False])
def test_the_loser_of_two_deploys_that_start_at_once_says_why(ministack, project, monkeypatch, is_first):
    if not is_first:
        project.write(http_flow()).deploy().ok()
    build = operations.build

    def build_during_another_deploy(service, say):
        monkeypatch.setattr(operations, "build", build)
        project.write(http_flow(), worker_flow()).deploy().ok()
        return build(service, say)

    monkeypatch.setattr(operations, "build", build_during_another_deploy)

    assert "another deploy changed the stack" in project.write(http_flow(value='"mine"')).deploy().stderr
    assert ministack.client("sqs").list_queues(QueueNamePrefix=project.name)["QueueUrls"]
