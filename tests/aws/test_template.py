"""The CloudFormation template: valid, least-privileged, and refusing what AWS would."""

import json
import re

import pytest

from flowless.aws.deploy.interim import (
    only_stores_of,
    with_stores_of,
    without_entrances,
    without_outdated_mappings,
)
from flowless.aws.stack.naming import stack_name
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.compiler.names import service_id
from flowless.language.problems import LoadError
from tests.support.cfn import cfn_lint
from tests.support.environment import ACCOUNT, REGION, ROOT
from tests.support.iam import Request, simulate
from tests.support.services import Project, http_flow, worker_flow

SAMPLES = sorted(
    {path.parent for path in (ROOT / "samples").rglob("*.yaml") if "\nflows:" in path.read_text()}
)
BOUNDARY = f"arn:aws:iam::{ACCOUNT}:policy/boundary"
JWT = {"type": "jwt", "issuer": "https://login.example.com/", "audience": "shop", "scopes": ["read"]}
TICK = {**http_flow("tick"), "source": {"type": "cron", "settings": {"schedule": "0 0 6 * * *"}}}
PRODUCTION = {
    "architecture": "arm64",
    "logRetention": 90,
    "tracing": True,
    "vpc": {
        "subnets": ["subnet-0123456789abcdef0"],
        "securityGroups": [{"Fn::GetAtt": ["Firewall", "GroupId"]}],
    },
    "tags": {"team": "pay", "centre": 42},
    "permissionsBoundary": BOUNDARY,
    "permissions": [{"actions": "s3:GetObject", "resources": {"Fn::Sub": "${Prices.Arn}/*"}}],
    "throttle": {"rate": 100},
    "authorizer": JWT,
    "alarms": {"topic": {"Ref": "Pager"}},
    "domain": {
        "name": "api.example.com",
        "certificate": f"arn:aws:acm:{REGION}:{ACCOUNT}:certificate/0f0f0f0f-0f0f-0f0f-0f0f-0f0f0f0f0f0f",
        "hostedZone": "Z0123456789ABC",
    },
    "deployedEnv": {"PRICES": {"Ref": "Prices"}},
    "resources": {
        "Prices": {"Type": "AWS::S3::Bucket"},
        "Pager": {"Type": "AWS::SNS::Topic"},
        "Firewall": {"Type": "AWS::EC2::SecurityGroup", "Properties": {"GroupDescription": "flows"}},
    },
}


def rendered(folder, *flows, stage="dev", **top):
    return render(compile_service(Project(folder).write(*flows, **top).folder, stage, "build"))


def of_type(template, kind):
    return [r.get("Properties") for r in template["Resources"].values() if r["Type"] == f"AWS::{kind}"]


def function_and_policy(template, flow):
    (function,) = (f for f in of_type(template, "Lambda::Function") if f"-{flow}-" in f["FunctionName"])
    role = template["Resources"][function["Role"]["Fn::GetAtt"][0]]["Properties"]
    return function, role["Policies"][0]["PolicyDocument"]["Statement"]


@pytest.fixture(scope="module")
def samples():
    return {path.name: render(compile_service(path, "dev", "build")) for path in SAMPLES}


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    own = {
        "authorizer": "iam",
        "throttle": {"rate": 0.5, "burst": 3},
        "memory": 256,
        "permissions": [{"effect": "deny", "actions": ["s3:PutObject"], "resources": "*"}],
    }
    flows = [http_flow("shown", "env.PRICES + env.KEY"), http_flow("admin", aws=own)]
    flows += [http_flow("open", aws={"authorizer": "none"}), worker_flow(), TICK]
    env = [{"name": "PRICES"}, {"name": "KEY"}]
    return rendered(
        tmp_path_factory.mktemp("all"), *flows, stage="prod", env=env, aws={"stages": {"prod": PRODUCTION}}
    )


def test_cfn_lint_is_silent(samples, production):
    assert "orders" in samples
    assert cfn_lint([*samples.values(), production, ROOT / "template.yaml"]) == []


def test_no_samples_role_has_a_wildcard(samples):
    for template in samples.values():
        for role in of_type(template, "IAM::Role"):
            statements = role["Policies"][0]["PolicyDocument"]["Statement"]
            assert "*" not in "".join(action for each in statements for action in each["Action"])
            # These can name no resource. EC2 is for Lambda's pollers, and the function's own code is denied it.
            if anywhere := [each for each in statements if "*" in each["Resource"]]:
                assert all(
                    action.startswith(("ec2:", "kafka:GetBootstrapBrokers"))
                    for each in anywhere
                    for action in each["Action"]
                )
                assert anywhere[-1]["Effect"] == "Deny"


@pytest.mark.parametrize(
    ("flow", "others"),
    [
        ("orders-api", ["DeadLetters", "StateTable", "DailyReport"]),
        ("billing", ["shipping", "Shipping", "OrdersApi"]),
        ("daily-report", ["Billing", "Shipping", "inbox#", "PayloadBucket"]),
    ],
)
def test_a_role_reaches_nothing_of_the_other_flows(samples, flow, others):
    policy = json.dumps(function_and_policy(samples["orders"], flow)[1])
    assert "EventsTopic" in policy
    assert not [other for other in others if other in policy]


def test_with_events_off_a_plain_flow_may_only_log(tmp_path):
    template = rendered(tmp_path, http_flow(), aws={"events": {"level": "off"}})
    (statement,) = function_and_policy(template, "hello")[1]
    assert statement["Action"] == ["logs:CreateLogStream", "logs:PutLogEvents"]
    assert not of_type(template, "SNS::Topic")


def test_long_and_alike_names_fit_and_stay_apart(tmp_path):
    project = Project(tmp_path, "s" * 90).write(*(http_flow("f" * 90 + n, path=f"/{n}") for n in ("a", "b")))
    template = render(compile_service(project.folder, "t" * 90, "build"))
    functions = {function["FunctionName"] for function in of_type(template, "Lambda::Function")}
    roles = {role["RoleName"]["Fn::Sub"] for role in of_type(template, "IAM::Role")}
    assert len(functions) == len(roles) == 2
    assert max(len(name.replace("${AWS::Region}", "ap-southeast-10")) for name in functions | roles) <= 64
    assert len(of_type(template, "ApiGatewayV2::Api")[0]["Name"]) <= 128
    assert stack_name("shop", "dev") == "shop-dev"
    assert len({stack_name(name, "dev") for name in ("my shop", "my_shop", "my-shop", "1", "店")}) == 5


def test_production_settings_reach_their_resources(production):
    function, policy = function_and_policy(production, "admin")
    assert (function["Architectures"], function["MemorySize"]) == (["arm64"], 256)
    assert function["TracingConfig"] == {"Mode": "Active"}
    assert function["VpcConfig"]["SecurityGroupIds"] == [{"Fn::GetAtt": ["Firewall", "GroupId"]}]
    assert function["Tags"] == [{"Key": "centre", "Value": "42"}, {"Key": "team", "Value": "pay"}]
    assert policy[-2:] == [
        {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": [{"Fn::Sub": "${Prices.Arn}/*"}]},
        {"Effect": "Deny", "Action": ["s3:PutObject"], "Resource": ["*"]},
    ]
    assert "PRICES" not in function["Environment"]["Variables"]
    assert function_and_policy(production, "shown")[0]["Environment"]["Variables"]["PRICES"] == {
        "Ref": "Prices"
    }
    assert {role["PermissionsBoundary"] for role in of_type(production, "IAM::Role")} == {BOUNDARY}
    assert {group["RetentionInDays"] for group in of_type(production, "Logs::LogGroup")} == {90}
    assert of_type(production, "Route53::RecordSet")[0]["Name"] == "api.example.com"


def test_every_route_of_a_flow_has_its_authorizer_and_throttle(production):
    routes = of_type(production, "ApiGatewayV2::Route")
    access = {(route["RouteKey"].split()[1], route["AuthorizationType"]) for route in routes}
    assert access == {("/shown", "JWT"), ("/admin", "AWS_IAM"), ("/open", "NONE")}
    (stage,) = of_type(production, "ApiGatewayV2::Stage")
    assert stage["DefaultRouteSettings"] == {"ThrottlingRateLimit": 100, "ThrottlingBurstLimit": 100}
    assert stage["RouteSettings"]["GET /admin"] == {"ThrottlingRateLimit": 0.5, "ThrottlingBurstLimit": 3}
    assert "GET /open" not in stage["RouteSettings"]


def test_a_secret_is_readable_only_by_the_flows_that_use_it(tmp_path):
    env = [
        {"name": "ONE", "from": "ssm:/shop/key"},
        {"name": "TWO", "from": "secretsmanager:shop/db#password"},
    ]
    template = rendered(tmp_path, http_flow("one", "env.ONE"), http_flow("two", "env.TWO"), env=env)

    def arn(resource):
        start, rest = resource["Fn::Join"][1]
        parts = {"Partition": "aws", "Region": REGION, "AccountId": ACCOUNT}
        return start["Fn::Sub"].replace("${AWS::", "{").format(**parts) + rest

    def request(flow, action, resource):
        statements = [
            {**statement, "Resource": list(map(arn, statement["Resource"]))}
            for statement in function_and_policy(template, flow)[1]
            if statement["Action"][0].startswith(("ssm", "secretsmanager"))
        ]
        target = f"arn:aws:{action.split(':')[0]}:{REGION}:{ACCOUNT}:{resource}"
        policy = {"Version": "2012-10-17", "Statement": statements}
        return Request(f"arn:aws:iam::{ACCOUNT}:role/flow", action, target, [policy])

    asked = [
        ("ssm:GetParameter", "parameter/shop/key"),
        ("secretsmanager:GetSecretValue", "secret:shop/db-Ab12Cd"),
        ("ssm:GetParameter", "parameter/shop/key2"),
        ("secretsmanager:GetSecretValue", "secret:shop/db-root-Ab12Cd"),
    ]
    verdicts = simulate([request(flow, *each) for flow in ("one", "two") for each in asked])
    assert [number for number, verdict in enumerate(verdicts) if verdict == "Allowed"] == [0, 5]
    assert list(template["Parameters"]) == ["ArtifactBucket"]


@pytest.mark.parametrize(
    ("aws", "expected"),
    [
        ({"logRetention": 10}, "number of days that CloudWatch takes"),
        ({"account": 123}, "must be 12 digits"),
        ({"tags": {"aws:x": "y"}}, "reserved"),
        ({"tags": {"note": "a,b"}}, 'bad entry "note"'),
        ({"authorizer": {"type": "jwt"}}, "needs an issuer and an audience"),
        ({"authorizer": "cognito"}, "'jwt', 'iam' or 'none'"),
        ({"throttle": {"rate": 0}}, "greater than 0"),
        ({"permissions": [{"actions": "GetObject", "resources": "*"}]}, "must be an IAM action"),
        ({"permissions": [{"actions": "s3:GetObject", "resource": "*"}]}, 'did you mean "resources"'),
        ({"permissionsBoundary": {"Ref": "Absent"}}, 'there is no resource "Absent"'),
        ({"vpc": {"subnets": ["!Ref A"], "securityGroups": ["b"]}}, "long form here: {Ref: ...}"),
        ({"deployedEnv": {"TABLE": "x"}}, 'env "TABLE" is not declared'),
        ({"resources": {"HttpApi": {"Type": "AWS::SNS::Topic"}}}, 'already has a "HttpApi"'),
        ({"resources": {"my-table": {"Type": "AWS::SNS::Topic"}}}, "only letters and digits"),
        ({"resources": {"Mine": {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": None}}}}, "no value"),
        ({"stages": {"prod": {"acount": "1"}}}, 'did you mean "account"'),
        ({"permissions": [{"actions": "s3:GetObject", "resources": "arn:" + "x" * 99}] * 70}, "10,240"),
    ],
)
def test_a_bad_setting_is_located(tmp_path, aws, expected):
    with pytest.raises(LoadError) as raised:
        rendered(tmp_path, http_flow(), aws=aws)
    assert any(expected in problem.message and problem.at.line > 3 for problem in raised.value.problems)


def test_a_stages_function_replaces_the_one_under_it(tmp_path):
    arn = {"Fn::GetAtt": ["Prices", "Arn"]}
    aws = {
        "resources": {"Prices": {"Type": "AWS::S3::Bucket"}},
        "deployedEnv": {"PRICES": {"Ref": "Prices"}},
        "stages": {"dev": {"deployedEnv": {"PRICES": arn}}},
    }
    template = rendered(tmp_path, http_flow(value="env.PRICES"), env=[{"name": "PRICES"}], aws=aws)
    assert function_and_policy(template, "hello")[0]["Environment"]["Variables"]["PRICES"] == arn


def test_interim_templates_are_valid(production, tmp_path):
    plain = rendered(tmp_path, http_flow(), stage="prod")
    everything = list(production["Resources"])
    grown, closed = with_stores_of(plain, production, everything), without_entrances(production)

    assert cfn_lint([grown, closed]) == []
    assert all("ArtifactBucket not used" in str(each) for each in cfn_lint([only_stores_of(production)]))
    assert len(of_type(grown, "SQS::Queue")) == len(of_type(production, "SQS::Queue")) == 3
    assert not of_type(closed, "Lambda::EventSourceMapping") and not of_type(closed, "Lambda::Permission")
    assert with_stores_of(production, production, everything) is None


def with_kafka(folder, name="reader", **settings):
    cluster = {"clusterArn": f"arn:aws:kafka:{REGION}:{ACCOUNT}:cluster/main/a-1"}
    source = {"type": "kafka", "settings": {"topic": "orders", "groupId": "shop", **settings}}
    connectors = [{"name": "cluster", "type": "kafka", "settings": cluster}]
    return rendered(folder, {**http_flow(name), "source": source}, connectors=connectors)


def topics_read(template):
    return [each["Topics"] for each in of_type(template, "Lambda::EventSourceMapping") if "Topics" in each]


@pytest.mark.parametrize(
    "edit", [{"topic": "sales"}, {"groupId": "till"}, {"startAt": "latest"}, {"name": "other"}]
)
def test_a_kafka_mapping_that_lambda_cannot_change_goes_first(tmp_path, edit):
    old = with_kafka(tmp_path, startAt="earliest")
    first = without_outdated_mappings(old, with_kafka(tmp_path, **{"startAt": "earliest", **edit}))
    assert (topics_read(old), topics_read(first)) == ([["orders"]], [])
    assert len(first["Resources"]) == len(old["Resources"]) - 1


def test_a_kafka_mapping_stays_through_other_changes_and_stops_before_a_destroy(tmp_path):
    old = with_kafka(tmp_path)
    assert without_outdated_mappings(old, with_kafka(tmp_path, batch={"size": 5})) is None
    assert topics_read(without_entrances(old)) == []


def test_stores_come_first_only_where_others_can_already_send(tmp_path):
    legacy = [{"subject": "work", "arn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:legacy"}]
    assert only_stores_of(with_kafka(tmp_path)) and only_stores_of(
        rendered(tmp_path, worker_flow(), queues=legacy)
    )
    assert only_stores_of(rendered(tmp_path, http_flow(), worker_flow())) is None


def test_many_senders_fit_a_queues_policy_and_too_many_are_refused(tmp_path):
    def admitting(count):
        allow = [{"account": f"{n + 2:012}", "service": f"s{n}"} for n in range(count)]
        return rendered(tmp_path, worker_flow(), queues=[{"subject": "work", "allow": allow}])

    [policy] = (each["PolicyDocument"] for each in of_type(admitting(15), "SQS::QueuePolicy"))
    assert len(policy["Statement"]) == 1
    policy = json.loads(
        re.sub(r'\{"Fn::Sub": (".*?")\}', r"\1", json.dumps(policy)).replace("${AWS::Partition}", "aws")
    )
    queue = policy["Statement"][0]["Resource"] = f"arn:aws:sqs:{REGION}:{ACCOUNT}:work"
    anything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    roles = [f"arn:aws:iam::{at:012}:role/{service_id(name, 'dev')}-x" for at, name in ((3, "s1"), (3, "s2"))]
    sends = [Request(role, "sqs:SendMessage", queue, [anything], policy, ACCOUNT) for role in roles]
    assert simulate(sends) == ["Allowed", "ImplicitlyDenied"]
    with pytest.raises(LoadError, match="need a bucket policy of about"):
        admitting(30)


def test_a_flow_cannot_set_what_belongs_to_the_service(tmp_path):
    with pytest.raises(LoadError, match='"region" holds for the whole service'):
        rendered(tmp_path, http_flow(aws={"region": "eu-west-1"}))


def test_too_many_flows_are_refused_before_any_aws_call_and_still_validate(tmp_path):
    project = Project(tmp_path).write(*(http_flow(f"f{number}") for number in range(90)))
    for done, status in ((project.deploy(), 1), (project.run("validate"), 0)):
        assert done.returncode == status
        assert "a CloudFormation stack may have 500" in done.stderr
