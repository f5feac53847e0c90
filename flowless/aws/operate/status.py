"""How a deployed service is doing."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from flowless.aws.deployed import DeployedStack
from flowless.language.problems import UserError
from flowless.runtime.state import cursors

Json = dict[str, Any]

_DEPTHS = {
    "waiting": "ApproximateNumberOfMessages",
    "inFlight": "ApproximateNumberOfMessagesNotVisible",
    "delayed": "ApproximateNumberOfMessagesDelayed",
}
_ALARMS_A_CALL = 100


def status_of(stack: DeployedStack) -> Json:
    described, record = stack.description, stack.record
    queues, schedules = described.get("queues", {}), described.get("schedules", {})
    ids = [it.get(key) for it in queues.values() for key in ("logicalId", "deadLetterLogicalId")]
    ids += [it["deadLetterLogicalId"] for it in schedules.values()]
    urls = {id: stack.physical_ids.get(id) for id in ids}
    with ThreadPoolExecutor(8) as pool:
        depths = dict(zip(urls, pool.map(lambda url: _depths(stack, url), urls.values()), strict=True))

    def dead_letters(owner: Json) -> int | None:
        counts = list(depths[owner["deadLetterLogicalId"]].values())
        return None if None in counts else sum(counts)

    return {
        "stack": stack.name,
        "region": stack.account.region,
        "status": stack.status,
        "unfinished": "interim" in described,
        "lastDeploy": record.get("LastUpdatedTime", record["CreationTime"]).timestamp(),
        "apiUrl": stack.outputs.get("ApiUrl"),
        "functions": stack.function_names,
        "routes": [
            {key: route[key] for key in ("method", "path", "flow")}
            for route in described.get("routes", ())
            if not (route.get("preflight") or route.get("fallback"))
        ],
        "queues": [
            {"subject": key, "flow": it["flow"], **depths[it["logicalId"]], "deadLetters": dead_letters(it)}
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
        "cursors": cursors_of(stack),
        "alarms": _alarms(stack),
    }


def cursors_of(stack: DeployedStack, flow: str | None = None) -> list[Json]:
    return [
        {"flow": name, **cursor}
        for name in _paging_flows(stack, flow)
        for cursor in cursors.read_cursors(_aws(stack), stack.description["table"], name, time.time())
    ]


def reset_cursors(stack: DeployedStack, flow: str, key: str | None) -> int:
    [name] = _paging_flows(stack, flow)
    return cursors.reset_cursors(_aws(stack), stack.description["table"], name, key)


def _aws(stack: DeployedStack) -> Any:
    """The table's code asks of it only `client("dynamodb")`."""
    return stack.account


def _paging_flows(stack: DeployedStack, chosen: str | None) -> list[str]:
    parking = stack.description.get("parking", {})
    flows = [flow for flow, blocks in parking.items() if any(each.startswith("paginate") for each in blocks)]
    if chosen and chosen not in flows:
        stack.function_name(chosen)
        raise UserError(f'stack {stack.name}: flow "{chosen}" has no paginate block')
    return [chosen] if chosen else flows


def _depths(stack: DeployedStack, url: str | None) -> dict[str, Any]:
    """None for each count of a queue that is another's, or that a deploy has yet to make."""
    sqs = stack.account.client("sqs")
    try:
        found = url and sqs.get_queue_attributes(QueueUrl=url, AttributeNames=list(_DEPTHS.values()))
    except sqs.exceptions.QueueDoesNotExist:
        found = None
    return {key: int(found["Attributes"].get(name, 0)) if found else None for key, name in _DEPTHS.items()}


def _alarms(stack: DeployedStack) -> list[Json]:
    alarms = stack.description.get("alarms", [])
    states = {}
    for first in range(0, len(alarms), _ALARMS_A_CALL):
        names = [alarm["name"] for alarm in alarms[first : first + _ALARMS_A_CALL]]
        for found in stack.account.pages("cloudwatch", "describe_alarms", "MetricAlarms", AlarmNames=names):
            states[found["AlarmName"]] = found["StateValue"]
    return [{**alarm, "state": states.get(alarm["name"], "MISSING")} for alarm in alarms]
