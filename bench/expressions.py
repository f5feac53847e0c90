"""Time CEL expressions in flowless and in cel-cpp, on the same JSON data, and print a Markdown table.

Both sides compile once, are called with the same dict, and return plain Python values, which must agree.
Each figure is the best of several rounds of CPU time, taken in turns.

    python -m bench.expressions [--seconds 0.05]
"""

import argparse
import platform
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_optional, ext_strings

import flowless

ROUNDS = 5
GOAL_MEAN, GOAL_WORST = 10, 2
# cel-cpp refuses to iterate 10,000 times.
SIZES = (10, 100, 1_000, 9_999)

SINGLE = {
    "condition": "body.amount >= 1000.0 && body.currency == 'EUR'",
    "condition with has and in": "has(body.customer.tier) && body.customer.tier in ['gold', 'silver']",
    "choice": "body.amount > 5000.0 ? 'review' : body.express ? 'fast' : 'normal'",
    "arithmetic": "(body.amount - body.discount) * 1.19 + 4.95",
    "optional field": "body.?shipping.?method.orValue('standard')",
    "reshape": "{'id': body.id, 'total': body.amount * 1.19, 'who': {'name': body.customer.name}, 'n': 1}",
    "concatenate": "'Order ' + body.id + ' for ' + body.customer.name + ' in ' + body.currency",
    "string methods": "body.customer.email.trim().lowerAscii().endsWith('@example.com')",
    "split and join": "body.customer.name.split(' ').join('-').replace('a', 'A')",
    "format": "'%s owes %.2f %s'.format([body.customer.name, body.amount, body.currency])",
    "regular expression": "body.id.matches('^ord-[0-9]+$')",
}
MACROS = {
    "filter": "body.items.filter(i, i.price > 50.0 && i.stocked)",
    "map": "body.items.map(i, {'sku': i.sku, 'total': i.price * i.count})",
    "all": "body.items.all(i, i.count > 0.0 && i.sku.startsWith('sku-'))",
    "exists": "body.items.exists(i, i.sku == 'missing')",
}


def order(items: int) -> dict[str, Any]:
    return {
        "id": "ord-1042",
        "amount": 1500.5,
        "discount": 20.25,
        "currency": "EUR",
        "express": False,
        "customer": {"name": "Ada King Lovelace", "email": " Ada@Example.com ", "tier": "gold"},
        "items": [
            {"sku": f"sku-{n}", "price": n * 37 % 100 + 0.5, "count": n % 5 + 1.0, "stocked": n % 3 > 0}
            for n in range(items)
        ],
    }


def cases() -> Iterator[tuple[str, str, dict[str, Any]]]:
    for name, source in SINGLE.items():
        yield name, source, {"body": order(0)}
    for name, source in MACROS.items():
        for size in SIZES:
            yield f"{name}, {size:,} items", source, {"body": order(size)}


def microseconds(calls: list[Callable[[], Any]], seconds: float) -> list[float]:
    timers = [timeit.Timer(call, timer=time.process_time) for call in calls]
    counts = [max(1, int(seconds / max(timer.timeit(3) / 3, 1e-6))) for timer in timers]
    rounds = [[timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)] for _ in range(ROUNDS)]
    return [min(times) * 1e6 for times in zip(*rounds, strict=True)]


def measure(environment: Any, source: str, data: dict[str, Any], seconds: float) -> list[float]:
    ours, theirs = flowless.compile_expression(source), environment.compile(source)
    calls = [lambda: ours(data), lambda: theirs.eval(data=data).plain_value()]
    if calls[0]() != calls[1]():
        raise SystemExit(f"the results differ for {source}")
    return microseconds(calls, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=0.05, help="the length of one round")
    seconds = parser.parse_args().seconds
    extensions = [ext_lists.ExtLists(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    environment = cel.NewEnv(variables={"body": cel.Type.DYN}, extensions=extensions)

    print(f"Python {platform.python_version()}, cel-expr-python {version('cel-expr-python')}\n")
    print("| expression | flowless, µs | cel-cpp, µs | times as fast |\n|---|--:|--:|--:|")
    ratios, small = [], []
    for name, source, data in cases():
        ours, theirs = measure(environment, source, data, seconds)
        ratios.append(theirs / ours)
        if len(data["body"]["items"]) <= 100:
            small.append(theirs / ours)
        print(f"| {name} | {ours:,.2f} | {theirs:,.1f} | {theirs / ours:.1f} |", flush=True)
    mean, worst = statistics.geometric_mean(ratios), min(ratios)
    verdict = "met" if mean >= GOAL_MEAN and worst >= GOAL_WORST else "missed"
    print(f"\nGeometric mean {mean:.1f}x, worst {worst:.1f}x. Goal ({GOAL_MEAN}x, {GOAL_WORST}x): {verdict}.")
    # cel-cpp's time for `map` and `filter` grows faster than the list, which lifts the mean.
    print(f"Without the lists of more than 100 items, the mean is {statistics.geometric_mean(small):.1f}x.")


if __name__ == "__main__":
    main()
