"""IAM's verdicts, from @cloud-copilot/iam-simulate. It is under the AGPL, and never shipped."""

import json
from dataclasses import dataclass, field

from tests.support.tools import npm_folder, run

_SCRIPT = """
import { readFileSync } from 'node:fs'
import { runSimulation } from '@cloud-copilot/iam-simulate'
const verdicts = []
for (const simulation of JSON.parse(readFileSync(0, 'utf8'))) {
  const result = await runSimulation(simulation, {})
  verdicts.push(result.resultType === 'error' ? result.errors : result.overallResult)
}
console.log(JSON.stringify(verdicts))
"""


@dataclass
class Request:
    """`policies` are the principal's own documents. Give `account` when the resource's ARN has none."""

    principal: str
    action: str
    resource: str
    policies: list
    resource_policy: dict | None = None
    account: str | None = None
    context: dict = field(default_factory=dict)


def simulate(requests):
    """`Allowed`, `ImplicitlyDenied` or `ExplicitlyDenied` for each request. Start-up is slow: batch them."""
    folder = npm_folder("iam-simulate", "@cloud-copilot/iam-simulate@0.1.173")
    simulations = json.dumps([_simulation(request) for request in requests])
    verdicts = json.loads(run("node", "--input-type=module", "-e", _SCRIPT, cwd=folder, input=simulations))
    for request, verdict in zip(requests, verdicts, strict=True):
        assert isinstance(verdict, str), f"no verdict on {request.action} of {request.resource}: {verdict}"
    return verdicts


def _simulation(request):
    # AWS puts the caller in every request's context. The simulator leaves that to its user.
    is_role = request.principal.startswith("arn:")
    caller = request.principal.split(":")[4] if is_role else None
    context = {"aws:PrincipalArn": request.principal, "aws:PrincipalAccount": caller} if is_role else {}
    owner = request.account or (request.resource != "*" and request.resource.split(":")[4]) or caller
    return {
        "identityPolicies": [
            {"name": f"p{n}", "policy": policy} for n, policy in enumerate(request.policies)
        ],
        **({"resourcePolicy": request.resource_policy} if request.resource_policy else {}),
        "serviceControlPolicies": [],
        "resourceControlPolicies": [],
        "request": {
            "principal": request.principal,
            "action": request.action,
            "resource": {"resource": request.resource, "accountId": owner},
            "contextVariables": {**context, **request.context},
        },
    }
