import json
from pathlib import Path

from tests.support.environment import REGION


def cfn_lint(templates):
    """cfn-lint's findings, as text, for one template or a list of them, each a dict or a path."""
    from cfnlint.api import lint

    findings = []
    for template in templates if isinstance(templates, list | tuple) else [templates]:
        text = json.dumps(template, indent=1) if isinstance(template, dict) else Path(template).read_text()
        findings += [
            f"{match.rule.id} at {'/'.join(map(str, getattr(match, 'path', ())))}: {match.message}"
            for match in lint(text, regions=[REGION])
        ]
    return findings
