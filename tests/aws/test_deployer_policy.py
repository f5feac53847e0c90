"""The deployer's policy in the manual, against what CloudFormation's own handlers may call."""

import json
import re
from fnmatch import fnmatchcase

import pytest
import yaml

from flowless.aws.stack.template import render
from flowless.compiler import names
from flowless.compiler.compile import compile_service
from tests.support.environment import ACCOUNT, REGION, ROOT
from tests.support.services import Project, http_flow, worker_flow

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/reference/permissions.md").read_text()
POLICY = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
FOR_SETTINGS = re.findall(
    r"`(\w+:\w+)`", PAGE.partition("### What some settings add")[2].partition("\n## ")[0]
)

# A handler lists what any property needs. These serve only the properties that flowless never sets.
UNUSED = {
    "AWS::DynamoDB::Table": {
        "ImportSourceSpecification": "dynamodb:ImportTable logs:* s3:*",
        "KinesisStreamSpecification": "dynamodb:*KinesisStreamingDestination kinesis:*",
        "PointInTimeRecoverySpecification": "dynamodb:UpdateContinuousBackups",
        "ContributorInsightsSpecification": "dynamodb:UpdateContributorInsights",
        "ResourcePolicy": "dynamodb:PutResourcePolicy dynamodb:DeleteResourcePolicy",
        "SSESpecification": "kms:*",
        "Replicas": "dynamodb:*Replica dynamodb:*Item",
    },
    "AWS::IAM::Role": {
        "ManagedPolicyArns": "iam:*tachRolePolicy",
        "Description": "iam:UpdateRoleDescription",
        "MaxSessionDuration": "iam:UpdateRole",
    },
    "AWS::Lambda::Alias": {"UpdatePolicy": "codedeploy:*"},
    "AWS::Lambda::Function": {
        "ImageUri": "ecr:*",
        "FileSystemConfigs": "elasticfilesystem:* s3files:*",
        "CapacityProviderConfig": "lambda:PassCapacityProvider",
        "RuntimeManagementConfig": "lambda:PutRuntimeManagementConfig lambda:AssociateRuntimeAlias",
    },
    "AWS::Lambda::Version": {"RuntimePolicy": "lambda:PutRuntimeManagementConfig"},
    "AWS::Logs::LogGroup": {
        "DataProtectionPolicy": "logs:*DataProtectionPolicy logs:CreateLogDelivery firehose:* s3:*",
        "KmsKeyId": "logs:*sociateKmsKey",
        "FieldIndexPolicies": "logs:*IndexPolicy",
        "ResourcePolicyDocument": "logs:*ResourcePolicy",
        "DeletionProtectionEnabled": "logs:PutLogGroupDeletionProtection",
        "BearerTokenAuthenticationEnabled": "logs:PutBearerTokenAuthentication",
    },
    "AWS::S3::Bucket": {
        "MetadataConfiguration": "s3:*Metadata* s3tables:*",
        "AccelerateConfiguration": "s3:PutAccelerateConfiguration",
        "AnalyticsConfigurations": "s3:*AnalyticsConfiguration",
        "CorsConfiguration": "s3:DeleteBucketCors",
        "IntelligentTieringConfigurations": "s3:PutIntelligentTieringConfiguration",
        "InventoryConfigurations": "s3:PutInventoryConfiguration",
        "MetricsConfigurations": "s3:*MetricsConfiguration",
        "ObjectLockConfiguration": "s3:PutObjectLockConfiguration",
        "ReplicationConfiguration": "s3:*Replication*",
        "WebsiteConfiguration": "s3:DeleteBucketWebsite",
        "AccessControl": "s3:PutObjectAcl",
    },
    "AWS::SNS::Topic": {"DataProtectionPolicy": "sns:PutDataProtectionPolicy"},
}
# The first two are names of operations, which IAM knows as Put...Configuration. A log group always has a retention.
NEVER_NEEDED = ("s3:DeleteBucketEncryption", "s3:DeleteBucketLifecycle", "logs:DeleteRetentionPolicy")


def listed(value):
    return value if isinstance(value, list) else [value]


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    """Of the samples, the foundation, and a service with every setting that adds a resource."""
    domain = {
        "name": "a.example.com",
        "certificate": f"arn:aws:acm:{REGION}:{ACCOUNT}:certificate/a",
        "hostedZone": "Z1",
    }
    aws = {
        "domain": domain,
        "authorizer": {"type": "jwt", "issuer": "https://example.com/", "audience": "a"},
        "alarms": {"topic": f"arn:aws:sns:{REGION}:{ACCOUNT}:alarms"},
        "provisionedConcurrency": 1,
    }
    events = {**worker_flow("listener"), "source": {"type": "events", "settings": {"subject": "news"}}}
    load = {
        **events,
        "name": "load",
        "source": {"type": "file", "connector": "in", "settings": {"pattern": "*.csv"}},
    }
    files = [{"name": "in", "type": "file", "settings": {"root": "s3://theirs"}}]
    queues = [{"subject": "work", "allow": [{"account": "222222222222"}]}]
    project = Project(tmp_path_factory.mktemp("all")).write(
        http_flow(), worker_flow(), events, load, connectors=files, aws=aws, queues=queues
    )
    samples = {
        path.parent for path in (ROOT / "samples").rglob("*.yaml") if "\nservice:" in f"\n{path.read_text()}"
    }
    found = list(yaml.safe_load((ROOT / "template.yaml").read_text())["Resources"].values())
    for folder in (project.folder, *sorted(samples - {ROOT / "samples/plugins"})):
        service = compile_service(folder, purpose="inspect")
        own = render(service)["Resources"]
        found += [resource for id, resource in own.items() if id not in service.files.aws.resources]
    return found


def test_the_samples_have_every_type_that_the_source_names(resources):
    folders = ("flowless/aws/stack", "flowless/components")
    text = "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    made = set(re.findall(r'(?:add|resource)\((?:[^()]|\([^()]*\))*?"(AWS::\w+::\w+)"', text))
    assert len(made) > 20 and made <= {resource["Type"] for resource in resources}


def test_the_policy_has_what_each_handler_needs(resources):
    from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

    allowed = [
        *(each for it in POLICY["Statement"] for each in listed(it["Action"])),
        *FOR_SETTINGS,
        *NEVER_NEEDED,
    ]
    missing = []
    for type in sorted({resource["Type"] for resource in resources}):
        written = json.dumps([resource for resource in resources if resource["Type"] == type])
        unused = UNUSED.get(type, {})
        assert [name for name in unused if f'"{name}"' in written] == []
        patterns = [pattern.lower() for pattern in (*allowed, *" ".join(unused.values()).split())]
        handlers = PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, type).schema["handlers"]
        needed = {action for verb, it in handlers.items() if verb != "list" for action in it["permissions"]}
        missing += [
            (type, each) for each in sorted(needed) if not any(fnmatchcase(each.lower(), p) for p in patterns)
        ]
    assert missing == []


def test_the_policy_covers_the_name_of_each_role_and_rule(tmp_path):
    tick = {
        "name": "tick",
        "source": {"type": "cron", "settings": {"schedule": "@daily"}},
        "process": [{"type": "log"}],
    }
    load = {
        **tick,
        "name": "load",
        "source": {"type": "file", "connector": "in", "settings": {"pattern": "*.csv"}},
    }
    files = [{"name": "in", "type": "file", "settings": {"root": "s3://theirs"}}]
    name = "a-service-with-a-rather-long-name"
    template = render(
        compile_service(Project(tmp_path, name).write(tick, load, connectors=files).folder, "prod", "build")
    )
    text = (
        json.dumps(POLICY)
        .replace("SERVICE_ID", names.service_id(name, "prod"))
        .replace("shop-prod", f"{name}-prod")
    )
    patterns = re.findall(r':((?:role|rule)/[^"]+)', text)
    found = [
        f"role/{it['Properties']['RoleName']['Fn::Sub']}"
        if it["Type"] == "AWS::IAM::Role"
        else f"rule/{it['Properties']['Name']}"
        for it in template["Resources"].values()
        if it["Type"] in ("AWS::IAM::Role", "AWS::Events::Rule")
    ]
    assert len(found) > 4 and all(any(fnmatchcase(each, pattern) for pattern in patterns) for each in found)
