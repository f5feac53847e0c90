"""References to what an account has already, Lambda's settings, and updates that AWS is strict about."""

import json

import pytest

from flowless.aws.deploy import interim
from flowless.aws.deploy.env_values import EnvValues, add_revision
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.compiler.names import logical_id
from tests.support.cfn import cfn_lint
from tests.support.environment import ACCOUNT, REGION
from tests.support.services import Project, http_flow, worker_flow
from tests.support.waiting import eventually

ROLE = f"arn:aws:iam::{ACCOUNT}:role/ours"
SETTINGS = {
    "layers": [f"arn:aws:lambda:{REGION}:{ACCOUNT}:layer:monitor:3", "ssm:/layers/latest"],
    "environment": {"AWS_LAMBDA_EXEC_WRAPPER": "/opt/wrap", "SAMPLE": 0.5, "TRACE": True},
    "reservedConcurrency": 5,
    "kmsKey": {"Fn::ImportValue": "key"},
}


def template_of(folder, *flows, **top):
    return render(compile_service(Project(folder).write(*flows, **top).folder, purpose="build"))


def of_type(template, type):
    return [it["Properties"] for it in template["Resources"].values() if it["Type"] == f"AWS::{type}"]


def function_of(template, flow):
    return template["Resources"][logical_id("Function", flow)]["Properties"]


def sender(subject):
    flow = http_flow(f"to-{subject}")
    flow["process"] = [
        {"type": "set-payload", "value": f'{{"n": "{subject}"}}'},
        {"type": "queue-dispatch", "subject": f'"{subject}"'},
    ]
    return flow


def outside_queue(ministack, name, visibility=300):
    sqs = ministack.client("sqs")
    url = sqs.create_queue(QueueName=name, Attributes={"VisibilityTimeout": str(visibility)})["QueueUrl"]
    return url, sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]


def test_a_queue_is_found_by_a_ref_an_export_or_a_parameter(ministack, project):
    name = project.name
    ministack.client("ssm").put_parameter(
        Name=f"/{name}/queue", Type="String", Value=outside_queue(ministack, name)[1]
    )
    queue = {"Type": "AWS::SQS::Queue", "Properties": {"VisibilityTimeout": 300}}
    other = {
        "Resources": {"Q": queue},
        "Outputs": {"Q": {"Value": {"Fn::GetAtt": ["Q", "Arn"]}, "Export": {"Name": name}}},
    }
    stacks = ministack.client("cloudformation")
    stacks.create_stack(StackName=f"theirs-{name}", TemplateBody=json.dumps(other))
    stacks.get_waiter("stack_create_complete").wait(StackName=f"theirs-{name}", WaiterConfig={"Delay": 0.2})
    arns = {"own": {"Ref": "Inbound"}, "exported": {"Fn::ImportValue": name}, "stored": f"ssm:/{name}/queue"}
    strict = worker_flow("stored", "stored")
    strict["process"].append({"type": "set-payload", "value": "body.missing"})
    project.write(
        *map(sender, arns),
        *(worker_flow(subject, subject) for subject in ("own", "exported")),
        strict,
        queues=[{"subject": subject, "arn": arn} for subject, arn in arns.items()],
        aws={"resources": {"Inbound": queue}},
    )
    template = render(compile_service(project.folder, purpose="build"))
    # That warning is about an output that repeats an import, which the operators' commands read.
    assert [each for each in cfn_lint(template) if not each.startswith("W6001")] == []
    assert "xx-ref" not in json.dumps(template["Resources"])
    stack = project.deploy().ok().json()
    for subject in arns:
        assert ministack.http(stack["apiId"], "GET", f"/to-{subject}").status == 200
    for subject in arns:
        group = f"/aws/lambda/{stack['functions'][subject]}"
        eventually(lambda: any(f"handled {subject}" in line for line in ministack.logs(group)), 60)  # noqa: B023
    eventually(lambda: project.run("dlq", "list", "--json").ok().json(), 60)
    project.run("dlq", "redrive").ok()
    eventually(lambda: sum("handled stored" in line for line in ministack.logs(group)) == 2, 60)
    assert project.run("plan", "--json").ok().json()["action"] == "none"


def test_a_reference_runs_locally_and_a_wrong_one_is_named(tmp_path):
    project = Project(tmp_path).write(
        sender("work"), worker_flow(), queues=[{"subject": "work", "arn": {"Fn::ImportValue": "q"}}]
    )
    assert "handled work" in project.run("invoke", "--flow", "to-work").ok().stderr
    project.write(
        worker_flow(),
        queues=[{"subject": "work", "arn": {"Ref": "Inbund"}}],
        aws={"resources": {"Inbound": {"Type": "AWS::SQS::Queue"}}},
    )
    assert 'there is no resource "Inbund"; did you mean "Inbound"?' in project.run("validate").stderr


def test_the_arns_of_connectors_and_blocks_take_references(tmp_path):
    auth = {"type": "scram-sha-512", "secretArn": "{{resolve:ssm:/kafka/secret}}"}
    kafka = {
        "name": "k",
        "type": "kafka",
        "settings": {"clusterArn": {"Fn::ImportValue": "cluster"}, "auth": auth},
    }
    table = {
        "Type": "AWS::DynamoDB::Table",
        "Properties": {
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
            "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        },
    }
    flow = {
        "name": "f",
        "source": {"type": "kafka", "connector": "k", "settings": {"topic": "orders"}},
        "process": [{"type": "dynamodb-write", "table": {"Ref": "Rows"}}],
    }
    template = template_of(tmp_path, flow, connectors=[kafka], aws={"resources": {"Rows": table}})
    assert cfn_lint(template) == [] and "xx-ref" not in json.dumps(template["Resources"])
    assert {"Fn::ImportValue": "cluster"} in [
        each.get("EventSourceArn") for each in of_type(template, "Lambda::EventSourceMapping")
    ]
    assert {"Fn::GetAtt": ["Rows", "Arn"]} in function_of(template, "f")["Environment"]["Variables"].values()


def test_your_resources_refer_to_a_flows_by_its_name(tmp_path):
    value = {"Fn::Sub": "${Flow::a.b::Queue.Arn} ${Flow::a.b::Function} ${Flow::a.b::Role.Arn}"}
    note = {
        "Type": "AWS::SSM::Parameter",
        "DependsOn": "Flow::a.b::Logs",
        "Properties": {"Type": "String", "Value": value, "Description": {"Ref": "Flow::a.b::DeadLetters"}},
    }
    template = template_of(tmp_path, worker_flow("a.b"), aws={"resources": {"Note": note}})
    assert [each for each in cfn_lint(template) if each.startswith("E")] == []
    assert f"${{{logical_id('Queue', 'work')}.Arn}} ${{{logical_id('Function', 'a.b')}}}" in str(
        template["Resources"]["Note"]
    )
    done = Project(tmp_path).write(worker_flow("a.c"), aws={"resources": {"Note": note}}).run("validate")
    assert 'there is no resource "Flow::a.b::Queue"; did you mean "Flow::a.c::Queue"?' in done.stderr


def test_lambdas_settings_reach_the_function(tmp_path):
    template = template_of(tmp_path, worker_flow(aws=SETTINGS))
    function = function_of(template, "worker")
    assert cfn_lint(template) == []
    assert function["Layers"] == [SETTINGS["layers"][0], "{{resolve:ssm:/layers/latest}}"]
    assert (function["KmsKeyArn"], function["ReservedConcurrentExecutions"]) == (SETTINGS["kmsKey"], 5)
    assert {"SAMPLE": "0.5", "TRACE": "true"}.items() <= function["Environment"]["Variables"].items()
    assert [each["ScalingConfig"] for each in of_type(template, "Lambda::EventSourceMapping")] == [
        {"MaximumConcurrency": 5}
    ]


@pytest.mark.parametrize(
    ("flow", "reason"),
    [
        (http_flow(aws={"environment": {"AWS_REGION": "x"}}), "which Lambda or flowless sets"),
        (http_flow(value="env.KEY", aws={"environment": {"KEY": "x"}}), "its value on AWS with deployedEnv"),
        (http_flow(aws={"layers": [f"arn:aws:lambda:{REGION}:{ACCOUNT}:layer:a"]}), "with its version"),
        (
            http_flow(aws={"reservedConcurrency": 1, "provisionedConcurrency": 2}),
            "more than reservedConcurrency",
        ),
        (worker_flow(aws={"reservedConcurrency": 1}), "start at least 2 invocations"),
        (worker_flow(workers=1001), "at most 1,000 invocations"),
        (http_flow(path="/users/@me"), "API Gateway takes only ASCII letters"),
    ],
)
def test_what_aws_would_refuse_is_refused_first(tmp_path, flow, reason):
    done = Project(tmp_path).write(flow, env=[{"name": "KEY", "default": ""}]).run("validate")
    assert done.returncode == 1 and reason in done.stderr


def test_a_queue_admits_fifty_accounts(tmp_path):
    allow = [{"account": f"{n:012}"} for n in range(1, 52)]
    done = Project(tmp_path).write(worker_flow(), queues=[{"subject": "work", "allow": allow}]).run("build")
    assert "name 51 accounts, and SQS takes 50" in done.stderr


def test_with_a_role_of_yours_the_plan_says_what_it_must_allow(project):
    project.write(worker_flow(), aws={"role": ROLE})
    template = render(compile_service(project.folder, purpose="build"))
    assert (
        function_of(template, "worker")["Role"] == ROLE
        and logical_id("Role", "worker") not in template["Resources"]
    )
    needed = [
        name
        for _, kind, name, _ in project.changes()
        if kind == "iam" and name.startswith("for you to grant")
    ]
    assert any("worker may sqs:ChangeMessageVisibility" in each for each in needed)
    assert any("logs:CreateLogStream" in each for each in needed)


def test_provisioned_functions_are_called_through_their_alias(ministack, project, monkeypatch):
    tick = {
        "name": "tick",
        "source": {"type": "cron", "settings": {"schedule": "@daily"}},
        "process": [{"type": "log"}],
    }
    top = {"aws": {"provisionedConcurrency": 1}, "env": [{"name": "KEY"}]}
    template = template_of(project.folder / "all", http_flow(), worker_flow(), tick, **top)
    assert cfn_lint(template) == []
    aliases = [{"Ref": logical_id("Alias", flow)} for flow in ("hello", "worker", "tick")]
    assert of_type(template, "ApiGatewayV2::Integration")[0]["IntegrationUri"] == aliases[0]
    assert of_type(template, "Lambda::Permission")[0]["FunctionName"] == aliases[0]
    assert of_type(template, "Lambda::EventSourceMapping")[0]["FunctionName"] == aliases[1]
    assert aliases[2] in [each["Target"]["Arn"] for each in of_type(template, "Scheduler::Schedule")]
    assert [each["Qualifier"] for each in of_type(template, "Lambda::EventInvokeConfig")][:1] == ["live"]

    project.write(http_flow(value="env.KEY"), **top)
    for value in ("one", "two"):
        monkeypatch.setenv("KEY", value)
        stack = project.deploy().ok().json()
        assert ministack.http(stack["apiId"], "GET", "/hello").json() == {"said": value}
    assert project.run("plan", "--json").ok().json()["action"] == "none"


def test_a_new_layer_in_a_parameter_publishes_a_version(ministack, project):
    aws = {"provisionedConcurrency": 1, "layers": [f"ssm:/{project.name}/layer"]}
    template, values = template_of(project.folder, http_flow(), aws=aws), EnvValues()
    for version in (3, 3, 4):
        layer = f"arn:aws:lambda:{REGION}:{ACCOUNT}:layer:monitor:{version}"
        ministack.client("ssm").put_parameter(
            Name=f"/{project.name}/layer", Type="String", Value=layer, Overwrite=True
        )
        add_revision(values, template, ministack)
    first, same, other = values.parameters
    assert first == same != other


def test_an_outside_queue_that_would_fail_the_deploy_is_refused(ministack, project):
    _, arn = outside_queue(ministack, project.name, 30)
    done = project.write(worker_flow(), queues=[{"subject": "work", "arn": arn}]).run("plan")
    assert done.returncode == 1 and "visibility timeout is 30s, and Lambda needs the" in done.stderr


def test_a_renamed_subject_of_an_outside_queue_loses_its_mapping_first(tmp_path):
    arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:theirs"
    old, new = (
        template_of(tmp_path, worker_flow(subject=s), queues=[{"subject": s, "arn": arn}]) for s in "ab"
    )
    assert of_type(interim.without_obstacles(old, new), "Lambda::EventSourceMapping") == []
    assert interim.without_obstacles(old, old) is None


def test_a_route_loses_its_limits_before_its_key_changes(tmp_path):
    limited = {"aws": {"throttle": {"rate": 5}}}
    old, new = (
        template_of(tmp_path, http_flow(path=f"/a/{{{name}}}", **limited), http_flow("b", **limited))
        for name in "xy"
    )
    (stage,) = of_type(interim.without_obstacles(old, new), "ApiGatewayV2::Stage")
    assert stage["RouteSettings"] and all(key.endswith("/b") for key in stage["RouteSettings"])


def test_a_throttle_that_is_removed_gives_way_to_the_accounts(ministack, project):
    project.write(http_flow(), aws={"throttle": {"rate": 5}}).deploy().ok()
    stack = project.write(http_flow()).deploy().ok().json()
    body = ministack.client("cloudformation").get_template(StackName=stack["stack"])["TemplateBody"]
    own = ministack.client("apigateway").get_account()["throttleSettings"]
    assert (
        of_type(body, "ApiGatewayV2::Stage")[0]["DefaultRouteSettings"]["ThrottlingRateLimit"]
        == own["rateLimit"]
        > 5
    )
    assert project.run("plan", "--json").ok().json()["action"] == "none"
