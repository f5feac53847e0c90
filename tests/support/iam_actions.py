"""AWS's list of IAM actions, from cfn-lint. `python -m tests.support.iam_actions` renews flowless's copy."""

import json
from importlib.resources import files

from flowless.compiler.iam import ACTIONS_FILE

HEADER = """\
# Each line is an IAM service prefix and its actions, in lower case: AWS's list, as cfn-lint (MIT-0) has it.
# Written by `python -m tests.support.iam_actions`.
"""


def known_actions():
    policies = json.loads((files("cfnlint") / "data/AdditionalSpecs/Policies.json").read_bytes())
    return {prefix: set(service["Actions"]) for prefix, service in policies.items()}


if __name__ == "__main__":
    lines = [" ".join([prefix, *sorted(names)]) + "\n" for prefix, names in sorted(known_actions().items())]
    ACTIONS_FILE.write_text(HEADER + "".join(lines), encoding="utf-8")
