"""What IAM makes of the grants for Bedrock and MSK."""

import json
import re

from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.compiler.names import logical_id
from tests.support.environment import ACCOUNT, REGION
from tests.support.flows import write_service
from tests.support.iam import Request, simulate

NOVA, TITAN = "amazon.nova-lite-v1:0", "amazon.titan-embed-text-v2:0"
APPLICATION = f"arn:aws:bedrock:eu-west-1:{ACCOUNT}:application-inference-profile/a1b2c3d4e5f6"
SECRET = f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:AmazonMSK_shop-Ab12Cd"


def model(name, region=REGION):
    return f"arn:aws:bedrock:{region}::foundation-model/{name}"


def profile(name):
    return f"arn:aws:bedrock:{REGION}:{ACCOUNT}:inference-profile/{name}"


def msk(kind="cluster", name="", cluster="shop/1a2b-3"):
    return f"arn:aws:kafka:{REGION}:{ACCOUNT}:{kind}/{cluster}/{name}".rstrip("/")


FLOWS = f"""
aws: {{vpc: {{subnets: [subnet-0123abcd], securityGroups: [sg-0123abcd]}}}}
connectors:
  - {{name: plain, type: llm-bedrock, settings: {{model: "{NOVA}"}}}}
  - {{name: far, type: llm-bedrock, settings: {{region: eu-west-1}}}}
  - {{name: global, type: llm-bedrock, settings: {{model: "global.{NOVA}"}}}}
  - {{name: application, type: llm-bedrock, settings: {{model: "{APPLICATION}", foundationModel: "{NOVA}"}}}}
  - {{name: iam, type: kafka, settings: {{clusterArn: "{msk()}", auth: {{type: iam}}}}}}
  - {{name: scram, type: kafka, settings: {{clusterArn: "{msk()}", auth: {{type: scram-sha-512, secretArn: "{SECRET}"}}}}}}
flows:
  - {{name: plain, process: [{{type: ai-mapping, connector: plain, prompt: Go}}]}}
  - {{name: far, process: [{{type: ai-embed, connector: far, text: body, model: "{TITAN}"}}]}}
  - {{name: global, process: [{{type: ai-mapping, connector: global, prompt: Go}}]}}
  - {{name: application, process: [{{type: ai-mapping, connector: application, prompt: Go}}]}}
  - {{name: read, source: {{connector: iam, settings: {{topic: orders, groupId: g}}}}, process: [{{type: log}}]}}
  - {{name: scram, source: {{connector: scram, settings: {{topic: orders}}}}, process: [{{type: log}}]}}
  - {{name: write, process: [{{type: kafka-publish, connector: iam, topic: '"seen"'}}]}}
  - {{name: any, process: [{{type: kafka-publish, connector: iam, topic: body.topic}}]}}
"""
INVOKE = "bedrock:InvokeModel"
ALLOWED = [
    ("plain", INVOKE, model(NOVA)),
    ("plain", INVOKE, f"arn:aws:bedrock:{REGION}:{ACCOUNT}:project/default"),
    ("far", INVOKE, f"arn:aws:bedrock:eu-west-1:{ACCOUNT}:project/default"),
    ("far", INVOKE, model(TITAN, "eu-west-1")),
    ("global", INVOKE, profile(f"global.{NOVA}")),
    ("global", INVOKE, model(NOVA, "us-west-2")),
    ("application", INVOKE, APPLICATION),
    ("application", INVOKE, model(NOVA, "eu-north-1")),
    ("read", "kafka:DescribeClusterV2", msk()),
    ("read", "kafka:GetBootstrapBrokers", "*"),
    ("read", "ec2:DescribeVpcs", "*"),
    ("read", "kafka-cluster:Connect", msk()),
    ("read", "kafka-cluster:DescribeClusterDynamicConfiguration", msk()),
    ("read", "kafka-cluster:DescribeTopic", msk("topic", "orders")),
    ("read", "kafka-cluster:ReadData", msk("topic", "orders")),
    ("read", "kafka-cluster:AlterGroup", msk("group", "g")),
    ("read", "kafka-cluster:DescribeGroup", msk("group", "g")),
    ("scram", "kafka:ListScramSecrets", msk()),
    ("scram", "secretsmanager:GetSecretValue", SECRET),
    ("write", "kafka:GetBootstrapBrokers", "*"),
    ("write", "kafka-cluster:Connect", msk()),
    ("write", "kafka-cluster:WriteDataIdempotently", msk()),
    ("write", "kafka-cluster:DescribeTopic", msk("topic", "seen")),
    ("write", "kafka-cluster:WriteData", msk("topic", "seen")),
    ("any", "kafka-cluster:WriteData", msk("topic", "other")),
]
DENIED = [
    ("plain", INVOKE, model(TITAN)),
    ("plain", INVOKE, f"arn:aws:bedrock:{REGION}:{ACCOUNT}:project/other"),
    ("plain", INVOKE, model(NOVA, "eu-west-1")),
    ("global", INVOKE, profile(f"us.{NOVA}")),
    ("global", INVOKE, model(TITAN, "us-west-2")),
    ("read", "kafka-cluster:ReadData", msk("topic", "orders-2")),
    ("read", "kafka-cluster:WriteData", msk("topic", "orders")),
    ("read", "kafka-cluster:AlterGroup", msk("group", "h")),
    ("read", "secretsmanager:GetSecretValue", SECRET),
    ("scram", "kafka-cluster:Connect", msk()),
    ("write", "kafka-cluster:WriteData", msk("topic", "other")),
    ("any", "kafka-cluster:ReadData", msk("topic", "other")),
    ("any", "kafka-cluster:WriteData", msk("topic", "other", "bank/4c5d-6")),
]


def test_each_role_can_make_its_calls_and_no_others(tmp_path):
    service = compile_service(write_service(tmp_path, FLOWS), purpose="deploy")
    resources = render(service)["Resources"]

    def request(flow, action, resource):
        (policy,) = resources[logical_id("Role", flow)]["Properties"]["Policies"]
        statements = [
            statement
            for statement in policy["PolicyDocument"]["Statement"]
            if statement["Action"][0].startswith(("bedrock", "kafka", "ec2", "secretsmanager"))
        ]
        text = re.sub(r'\{"Fn::Sub": ("[^"]*")\}', r"\1", json.dumps(statements))
        for name, value in {"Partition": "aws", "Region": REGION, "AccountId": ACCOUNT}.items():
            text = text.replace(f"${{AWS::{name}}}", value)
        document = {"Version": "2012-10-17", "Statement": json.loads(text)}
        return Request(f"arn:aws:iam::{ACCOUNT}:role/flow", action, resource, [document], account=ACCOUNT)

    asked = ALLOWED + DENIED
    verdicts = simulate([request(*each) for each in asked])
    assert [each for each, verdict in zip(asked, verdicts, strict=True) if verdict == "Allowed"] == ALLOWED
