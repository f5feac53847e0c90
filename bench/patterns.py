"""AWS calls and CPU time for each element of a split that is aggregated again, at two sizes.

python -m bench.patterns [--sizes N N]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench.harness.report import heading, table, verdict
from flowless.local.host import LocalHost
from tests.support.aws_calls import intercepting
from tests.support.environment import make_environment_safe
from tests.support.state_world import StateWorld

FLAT = 1.2
LATENCY = 0.005
SERVICE = """
    aws: {events: {level: "off"}}
    flows:
      - name: price
        process:
          - {type: split}
          - {type: set-payload, value: '{"sku": body.sku, "total": body.price * body.count}'}
          - {type: aggregate}
          - {type: log, name: out, message: 'body.map(line, line.sku)'}
"""


def measure(size, side_by_side=False):
    """The calls by operation, and the CPU seconds in the function, apart from those calls.

    The CPU time is that of one thread, so it means something only where nothing runs side by side.
    """
    calls, spent = [], Counter()

    def timed(what, work):
        # The stand-in for AWS works on other threads.
        began = time.thread_time()
        try:
            return work()
        finally:
            spent[what] += time.thread_time() - began

    def count(call, proceed):
        calls.append(call.operation)
        if side_by_side:
            time.sleep(LATENCY)
        return timed("aws", proceed)

    class TimedHost(LocalHost):
        overlaps = side_by_side

        def call(self, event):
            return timed("all", lambda: LocalHost.call(self, event))

    lines = [{"sku": f"A{number}", "price": number + 0.5, "count": 3} for number in range(size)]
    with tempfile.TemporaryDirectory() as folder:
        world = StateWorld(Path(folder), SERVICE)
        world.on_run = lambda run: None
        world.make_host = lambda function: TimedHost(function, world)
        for service in ("dynamodb", "sqs", "s3"):
            world.aws.client(service)
        with intercepting(count):
            world.host(world.function("price")).call(lines)
            world.settle(limit=2 * size + 100)
        assert world.said("out") == [[line["sku"] for line in lines]]
        world.close()
    return Counter(calls), spent["all"] - spent["aws"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[1_000, 10_000])
    sizes = parser.parse_args().sizes
    make_environment_safe()
    measure(20)
    rows = []
    for size in sizes:
        calls, _ = measure(size, side_by_side=True)
        in_turn, own = measure(size)
        sends = calls["SendMessageBatch"] + calls["SendMessage"]
        rows.append(
            [f"{size:,}", calls.total() / size, sends / size, in_turn.total() / size, own / size * 1000]
        )
    method = (
        "Through the real handlers, on moto, whose time is left out. Every figure is for one element. "
        f"A batch's elements run side by side, with {LATENCY * 1000:g} ms added to each call."
    )
    heading("Split and aggregate", method)
    table(["elements", "AWS calls", "of them, sends", "AWS calls, one at a time", "CPU ms"], rows)
    (_, *small), (_, *large) = rows
    for name, column in (("AWS calls", 0), ("CPU time", 3)):
        ratio = large[column] / small[column]
        print(f"{name} for each element: {ratio:.2f}x, at most {FLAT}x: {verdict(ratio <= FLAT)}")
    print(f"Sends are batched: {verdict(large[1] < 0.11)}")


if __name__ == "__main__":
    main()
