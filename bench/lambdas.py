"""Cold starts of flowless beside Chalice and Powertools, as Lambda runs them.

python -m bench.lambdas [CASE...] [--rounds N] [--calls N] [--cpu]
"""

import argparse
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bench.harness import measure, packaging
from bench.harness.cases import CASES, comparable, for_chalice
from bench.harness.report import heading, table, verdict
from bench.harness.services import Services, queued_in
from tests.support.environment import ACCOUNT, make_environment_safe

OURS = "flowless"
WARM_UP = 5
FIGURES = {
    "cold": "Import + first response",
    "billed_cold": "Billed CPU, first call",
    "warm": "Warm handler",
    "peak_mb": "Peak MB",
}


@dataclass
class Contender:
    function: measure.Function
    event: object
    samples: measure.Samples = field(default_factory=measure.Samples)

    def median(self, figure):
        return median(getattr(self.samples, figure))


def work_of(contender, services, env):
    services.requests.clear()
    response = measure.run(contender.function, [contender.event()], measure.Samples(), env)
    operations = services.operations()
    return {
        "answer": comparable(response),
        "queued": queued_in(services.requests),
        "fetched": operations["GET"],
        "keeps an inbox": any("Item" in operation for operation in operations),
    }


def contenders(case, folder, services, env):
    """Each contender by name, once it has shown that it does the same work as flowless."""
    found = {
        OURS: Contender(
            packaging.flowless(case.source, folder / "ours", env, events=True)[case.flow], case.event
        ),
        "Powertools": Contender(packaging.powertools(case.powertools, folder / "powertools"), case.event),
    }
    if case.chalice:
        function = packaging.chalice(case.chalice, folder / "chalice")
        found["Chalice"] = Contender(function, lambda: for_chalice(case.event()))
    work = {name: work_of(one, services, env) for name, one in found.items()}
    assert all(done == work[OURS] for done in work.values()), work
    return found


def report(case, found):
    """Prints the case's table, and gives its row of the summary."""
    print(f"### {case.title}\n\nTimes in ms.\n")
    table(
        ["", *FIGURES.values(), "Zip KB"],
        [[name, *map(one.median, FIGURES), one.function.zip_bytes / 1000] for name, one in found.items()],
    )
    ours = found[OURS].median("cold")
    best, name = min((one.median("cold"), name) for name, one in found.items() if name != OURS)
    return [case.title, ours, name, best, best / ours, case.speed_up, verdict(best / ours >= case.speed_up)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; default all")
    parser.add_argument("--rounds", type=int, default=11, help="cold starts of each contender")
    parser.add_argument("--calls", type=int, default=20, help="timed warm calls after each")
    parser.add_argument("--cpu", action="store_true", help="time handlers by CPU, for a busy machine")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    make_environment_safe()
    heading(
        "Cold starts",
        "Under awslambdaric on Python 3.13, timed inside the process. "
        f"Handlers are timed by {'CPU' if args.cpu else 'wall'} clock. "
        f"Medians of {args.rounds} interleaved starts, each with {args.calls} warm calls. "
        "Outside calls go over TLS to a loopback stub, with a full list of authorities to load. "
        "Every contender ships bytecode and has its own defaults, so only flowless logs metrics and "
        "publishes process events. Billed CPU includes the work that follows the response.",
    )
    summary = []
    for case in [CASES[name] for name in args.cases or CASES]:
        with tempfile.TemporaryDirectory() as folder, Services(folder) as services:
            env = {**services.env, "CATALOG_URL": services.url, "QUEUE_PREFIX": f"{services.url}/{ACCOUNT}/"}
            found = contenders(case, Path(folder), services, env)
            for _ in range(args.rounds):
                for one in found.values():
                    services.requests.clear()
                    calls = [one.event() for _ in range(1 + WARM_UP + args.calls)]
                    measure.run(one.function, calls, one.samples, env, cpu=args.cpu, warm_up=WARM_UP)
        summary.append(report(case, found))
    print("### Import and first response\n")
    table(["", "flowless, ms", "Best peer", "Its ms", "Times as fast", "Target", ""], summary)


if __name__ == "__main__":
    main()
