"""The examples in docs/reference/deploying.md and docs/reference/permissions.md."""

import json
import re

import pytest
import yaml

from flowless.aws.stack.template import render
from flowless.compiler import names
from flowless.compiler.compile import compile_service
from flowless.language.aws_settings import AwsSettings
from tests.support.cfn import cfn_lint
from tests.support.environment import ROOT
from tests.support.services import Project, http_flow

PAGE = "".join((ROOT / f"docs/reference/{name}.md").read_text() for name in ("deploying", "permissions"))


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("example", [text for text in examples("yaml") if "\naws:" in text])
def test_the_settings_build(tmp_path, example):
    Project(tmp_path).write(http_flow(value="env"), **yaml.safe_load(example))
    assert render(compile_service(tmp_path, "prod", "build"))["Resources"]


def test_every_setting_is_in_the_table():
    listed = {key for row in re.findall(r"(?m)^\| (`.*?) \|", PAGE) for key in re.findall(r"`(\w+)`", row)}
    assert {field.alias for field in AwsSettings.model_fields.values()} <= listed


def test_the_deployers_policy_names_real_actions():
    policy = json.loads(examples("json")[0].replace("SERVICE_ID", names.service_id("shop", "prod")))
    resource = {
        "Type": "AWS::IAM::Group",
        "Properties": {"Policies": [{"PolicyName": "p", "PolicyDocument": policy}]},
    }
    assert cfn_lint({"Resources": {"Deployers": resource}}) == []
