"""The examples in the pages on deploying, settings and permissions."""

import json
import re

import pytest
import yaml

from flowless.aws.stack.template import render
from flowless.compiler import names
from flowless.compiler.compile import compile_service
from tests.support.cfn import cfn_lint
from tests.support.environment import ROOT
from tests.support.services import Project, http_flow

PAGE = "".join(
    (ROOT / f"docs/reference/{name}.md").read_text(encoding="utf-8")
    for name in ("deploying", "settings", "permissions")
)


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("example", [text for text in examples("yaml") if "aws:" in text])
def test_the_settings_build(tmp_path, example):
    Project(tmp_path).write(http_flow(value="env"), **yaml.safe_load(example))
    assert render(compile_service(tmp_path, "prod", "build"))["Resources"]


def test_the_deployers_policy_names_real_actions():
    policy = json.loads(examples("json")[0].replace("SERVICE_ID", names.service_id("shop", "prod")))
    resource = {
        "Type": "AWS::IAM::Group",
        "Properties": {"Policies": [{"PolicyName": "p", "PolicyDocument": policy}]},
    }
    assert cfn_lint({"Resources": {"Deployers": resource}}) == []
