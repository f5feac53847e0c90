"""What a plan says about the sources that AWS services feed."""

import re

import pytest

from tests.support.environment import ACCOUNT, REGION

EVENTS_ON = {"NotificationConfiguration": {"EventBridgeConfiguration": {"EventBridgeEnabled": True}}}
TOPIC = {"Notices": {"Type": "AWS::SNS::Topic"}}


def flow(name, **source):
    return {"name": name, "source": source, "process": [{"type": "log", "message": '"x"'}]}


def watching(project, bucket=None, *flows):
    """The source watches `<service>-<account>-<region>`. `bucket` has the properties of one in the stack."""
    root = "s3://${NAME}-{account}-{region}"
    drop = {"Drop": {"Type": "AWS::S3::Bucket", "Properties": bucket}} if bucket else {}
    return project.write(
        flow("load", type="file", connector="drop"),
        *flows,
        env=[{"name": "NAME", "default": project.name}],
        connectors=[{"name": "drop", "type": "file", "settings": {"root": root}}],
        aws={"resources": TOPIC | drop},
    )


@pytest.mark.parametrize(
    "name",
    [
        f"${{NAME}}-{ACCOUNT}-{REGION}",
        {"Fn::Sub": ["${N}-${AWS::AccountId}-${R}", {"N": "${NAME}", "R": {"Ref": "AWS::Region"}}]},
    ],
)
def test_a_bucket_that_the_stack_creates_is_checked_by_its_declaration(project, name):
    assert "warning" not in watching(project, {"BucketName": name, **EVENTS_ON}).run("plan").ok().stderr
    refused = watching(project, {"BucketName": name}).run("plan")
    assert (refused.returncode, "never run; give it NotificationConfiguration" in refused.stderr) == (1, True)


def test_a_deploy_may_turn_on_the_events_of_its_own_bucket(project):
    name = {"Fn::Sub": project.name + "-${AWS::AccountId}-${AWS::Region}"}
    drop = {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": name}}
    project.write(
        flow("tick", type="cron", settings={"schedule": "0 0 2 * * *"}), aws={"resources": {"Drop": drop}}
    )
    project.deploy().ok()
    assert ("add", "rule", "of load", "") in watching(project, {"BucketName": name, **EVENTS_ON}).changes()


def test_a_missing_bucket_of_someone_else_is_a_warning(project):
    said = watching(project, {"BucketName": "another", **EVENTS_ON}).run("plan").ok().stderr
    assert f"warning: there is no bucket {project.name}-{ACCOUNT}-{REGION} yet" in said


def test_an_env_variable_in_a_sub_gets_the_way_to_write_it(project):
    said = watching(project, {"BucketName": {"Fn::Sub": "${NAME}"}}).run("validate").stderr
    assert 'write Fn::Sub: [TEXT, {NAME: "${NAME}"}]' in said


def test_a_plan_names_rules_and_subscriptions_after_their_flows(project):
    heard = flow("heard", type="sns", settings={"topic": {"Ref": "Notices"}})
    stops = flow("stops", type="eventbridge", settings={"pattern": {"source": ["aws.ec2"]}})
    changes = [change[1:3] for change in watching(project, None, heard, stops).changes()]
    assert {("rule", "of load"), ("rule", "of stops"), ("subscription", "of heard")} <= set(changes)
    assert [name for kind, name in changes if kind == "resource"] == ["Notices (AWS::SNS::Topic)"]
    assert not re.search(r"(Rule|Policy|Subscription)[0-9a-f]{8}", str(changes))


@pytest.mark.parametrize("bucket", [None, {"BucketName": f"${{NAME}}-{ACCOUNT}-{REGION}"}])
def test_a_warning_or_an_error_about_a_build_names_no_temporary_folder(project, bucket):
    watching(project, bucket).run("build", "--out", "release").ok()
    assert re.search(r"(?m)^flows.yaml:\d+:\d+: ", project.run("plan", "--from", "release").stderr)
