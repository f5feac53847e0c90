"""AWS's own SAM translator. It pins its pydantic, so it has an environment of its own."""

import json

from tests.support.environment import aws_env, refusing_url
from tests.support.tools import run, venv

_SCRIPT = """
import json, sys
from samtranslator.translator.transform import transform

class NoPolicies:
    def load(self):
        return {}

print(json.dumps([transform(template, {}, NoPolicies()) for template in json.load(sys.stdin)]))
"""


def translate(templates):
    """The CloudFormation that each SAM template stands for. Start-up is slow: batch them."""
    python = venv("sam", "aws-sam-translator==1.115.0")
    return json.loads(run(python, "-c", _SCRIPT, input=json.dumps(templates), env=aws_env(refusing_url())))
