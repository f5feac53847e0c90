"""What a workflow of four steps and one three-day wait costs, and what many waiting runs cost.

python -m bench.workflows [--waiting N]
"""

import argparse
import math
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from bench.harness.report import heading, table, verdict
from flowless.aws.cost import prices
from flowless.aws.cost.estimate import RUN_LINE_BYTES
from flowless.local.standin import shortcut
from flowless.runtime.queues.limits import DAY
from tests.support.aws_calls import intercepting, recording
from tests.support.environment import make_environment_safe
from tests.support.queue_world import MortalHost
from tests.support.state_world import StateWorld
from tests.support.workflows import runs_of

CALL_MS = 5
PEERS = {"Lambda durable functions": (8, 1 / 2), "Step Functions": (25, 1 / 5)}
"""The dollars for a million operations or transitions, and the share of their bill that flowless may cost."""
PEER_UNITS = 5
"""One for each step and one for the wait. Nothing is counted for the start, the end, or any Lambda."""
STORAGE = 0.25 / 2**30
"""DynamoDB's price for a byte, for a month."""
ORDER = {"id": "A-100231", "customer": "c-5521", "lines": [{"sku": "B-17", "count": 2}], "total": 119.5}
WAITS = {
    "delay": "{type: delay, for: 72h}",
    "wait-for": "{type: wait-for, signal: approval, key: body.id, timeout: 96h, as: approved}",
}


def service(wait, compensates=False):
    def step(name):
        undo = "{type: delete-variable, settings: {name: none}}" * (compensates and name != "notify")
        work = f"{{type: set-variable, settings: {{name: {name}, value: '\"{name}-48213\"'}}}}"
        return f"{{type: step, name: {name}, process: [{work}], compensate: [{undo}]}}"

    blocks = ", ".join([step("reserve"), step("charge"), wait, step("ship"), step("notify")])
    source = "{type: queue, settings: {subject: orders}}"
    return f"service: {{name: shop}}\nflows: [{{name: order, source: {source}, process: [{blocks}]}}]\n"


def size_of(item):
    """As DynamoDB counts it. A number takes a byte for every two digits, and one more."""
    values = ((name, kind, value) for name, each in item.items() for kind, value in each.items())
    return sum(
        len(name) + (len(value) // 2 + 2 if kind == "N" else len(str(value).encode()))
        for name, kind, value in values
    )


class Meter:
    """Prices each call. A write is billed by the larger of the item before and after it."""

    def __init__(self, world):
        self.world, self.dollars, self.calls = world, Counter(), 0

    def __call__(self, call, proceed):
        self.calls += 1
        if call.service != "dynamodb":
            self.dollars["SQS"] += prices.SQS_REQUEST * (call.service == "sqs")
            assert call.service in ("sqs", "scheduler"), call.operation
            return proceed()
        before = self._size(call)
        try:
            return proceed()
        finally:
            size = max(before, self._size(call), 1)
            is_read = call.operation == "GetItem"
            units = math.ceil(size / (4096 if is_read else 1024))
            self.dollars["DynamoDB"] += units * (prices.DYNAMODB_READ if is_read else prices.DYNAMODB_WRITE)

    def _size(self, call):
        item = call.params.get("Key") or call.params["Item"]
        request = {"TableName": call.params["TableName"], "Key": {name: item[name] for name in ("pk", "sk")}}
        found = shortcut.handle(self.world.account, "dynamodb", "get_item", request)
        return size_of(found.get("Item", {}))


def bill_of(folder, wait, compensates):
    """Dollars for a million workflows, by part."""
    invocations = []

    class CountingHost(MortalHost):
        def call(self, event):
            invocations.append(event)
            return super().call(event)

    with closing(StateWorld(folder, service(WAITS[wait], compensates))) as world:
        world.make_host = lambda function: CountingHost(function, world)
        with intercepting(meter := Meter(world)):
            world.send(world.function("order"), ORDER)
            world.settle(3 * DAY - 60)
            if wait == "wait-for":
                runs_of(world).signal("approval", ORDER["id"], True)
            world.settle()
        assert [run.outcome for run in world.runs] == ["parked", "ok"]
        logs = sum(len(line.encode()) + prices.LOG_LINE_OVERHEAD for line in world.lines)
        runs = len(world.runs)
    count, dollars = len(invocations), meter.dollars
    # Lambda receives and deletes each message. A signal deletes the schedule before it fires.
    dollars["SQS"] += 2 * count * prices.SQS_REQUEST
    dollars["Scheduler"] = prices.SCHEDULER_TICK * (wait == "delay")
    dollars["Lambda"] = count * prices.LAMBDA_REQUEST + prices.lambda_time(meter.calls * CALL_MS + count)
    run_lines = runs * (RUN_LINE_BYTES + prices.LOG_LINE_OVERHEAD)
    dollars["Logs"] = (logs + run_lines + count * prices.LAMBDA_LOG_BYTES) * prices.LOG_BYTE
    return meter.calls, {part: price * prices.MILLION for part, price in dollars.items()}


def many_waiting(folder, count):
    """The calls made in three idle days, the bytes stored for each run, and the calls that find one."""
    with closing(StateWorld(folder, service(WAITS["wait-for"]))) as world:
        world.on_run = lambda run: None
        for number in range(count):
            world.start("order", {**ORDER, "id": f"A-{number}"}, correlation_id=f"c-{number}")
        with recording() as idle:
            world.settle(3 * DAY)
        found = []
        for name in (f"c-{count // 2}", f"A-{count // 2}"):
            with recording() as calls:
                assert runs_of(world).find_one(name)["state"] == "waiting"
            found.append(len(calls))
        return len(idle), sum(map(size_of, world.items())) / count, *found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=10_000)
    counts = (10, parser.parse_args().waiting)
    make_environment_safe()
    method = (
        "Through the real handlers, on moto, from counted calls and item sizes at list prices, with default "
        f"settings. Each call is taken to hold a function of 1,024 MB for {CALL_MS} ms, and each message "
        f"to have an invocation of its own. The peers pay for {PEER_UNITS} operations and nothing else."
    )
    heading("Four steps and a three-day wait, in dollars for a million", method)
    parts = ["DynamoDB", "SQS", "Scheduler", "Lambda", "Logs"]
    with tempfile.TemporaryDirectory() as folder:
        rows, totals = [], {}
        for wait in WAITS:
            for compensates in (False, True):
                calls, bill = bill_of(Path(folder), wait, compensates)
                totals[name := wait + ", with compensation" * compensates] = sum(bill.values())
                rows.append([name, calls, *(float(bill[part]) for part in parts), totals[name]])
        table(["wait", "AWS calls", *parts, "total"], rows)
        for peer, (price, share) in PEERS.items():
            for name, total in totals.items():
                ratio = total / (PEER_UNITS * price)
                print(f"{name}: {ratio:.2f} of {peer}, at most {share:g}: {verdict(ratio <= share)}")
        print()
        found = [many_waiting(Path(folder), count) for count in counts]
    columns = [
        "waiting runs",
        "calls in three days",
        "bytes for each",
        "calls to find by correlation id",
        "by key",
    ]
    table(columns, [[f"{count:,}", *row] for count, row in zip(counts, found, strict=True)])
    print(f"Only storage, ${found[1][1] * counts[1] * STORAGE:.4f} a month: {verdict(not found[1][0])}")
    print(f"Finding one takes the same calls: {verdict(found[0][2:] == found[1][2:])}")


if __name__ == "__main__":
    main()
