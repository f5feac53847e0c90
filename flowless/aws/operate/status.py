"""How a deployed service is doing."""

from __future__ import annotations

from typing import Any

from flowless.aws.account import at_once
from flowless.aws.deployed import DeployedStack
from flowless.aws.sqs import UNKNOWN_DEPTHS, depths
from flowless.aws.waiting import stored_status

Json = dict[str, Any]

_ALARMS_A_CALL = 100


def status_of(stack: DeployedStack) -> Json:
    described = stack.description
    queues, schedules = described.get("queues", {}), described.get("schedules", {})
    ids = [it.get(key) for it in queues.values() for key in ("logicalId", "deadLetterLogicalId")]
    ids += [it["deadLetterLogicalId"] for it in schedules.values()]
    # A queue can be another's, or one that a deploy has yet to make.
    urls = {id: stack.physical_ids[id] for id in ids if id in stack.physical_ids}
    counts = dict(zip(urls, at_once(lambda url: depths(stack.account, url), urls.values()), strict=True))

    def dead_letters(owner: Json) -> int | None:
        return sum(found.values()) if (found := counts.get(owner["deadLetterLogicalId"])) else None

    return {
        "stack": stack.name,
        "region": stack.account.region,
        "status": stack.status,
        "unfinished": "interim" in described,
        "lastDeploy": stack.last_deploy,
        "apiUrl": stack.outputs.get("ApiUrl"),
        "functions": stack.function_names,
        "routes": [{key: route[key] for key in ("method", "path", "flow")} for route in stack.routes],
        "queues": [
            {
                "subject": key,
                "flow": it["flow"],
                **(counts.get(it["logicalId"]) or UNKNOWN_DEPTHS),
                "deadLetters": dead_letters(it),
            }
            for key, it in queues.items()
        ],
        "schedules": [
            {
                "flow": flow,
                "expression": it["expression"],
                "timezone": it["timezone"],
                "deadLetters": dead_letters(it),
            }
            for flow, it in schedules.items()
        ],
        **stored_status(stack),
        "alarms": _alarms(stack),
    }


def _alarms(stack: DeployedStack) -> list[Json]:
    alarms = stack.description.get("alarms", [])
    states = {}
    for first in range(0, len(alarms), _ALARMS_A_CALL):
        names = [alarm["name"] for alarm in alarms[first : first + _ALARMS_A_CALL]]
        asked = {"AlarmNames": names, "PaginationConfig": {"PageSize": _ALARMS_A_CALL}}
        for found in stack.account.pages("cloudwatch", "describe_alarms", "MetricAlarms", **asked):
            states[found["AlarmName"]] = found["StateValue"]
    return [{**alarm, "state": states.get(alarm["name"], "MISSING")} for alarm in alarms]
