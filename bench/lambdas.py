"""flowless beside Chalice and Powertools, as Lambda runs them.

python -m bench.lambdas [CASE...] [--rounds N] [--calls N] [--cpu]
"""

import argparse
import json
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bench.harness import measure, packaging
from bench.harness.cases import CASES, for_chalice
from bench.harness.report import heading, table, verdict
from bench.harness.services import Services
from tests.support.environment import ACCOUNT, make_environment_safe

ON, OFF, BARE, WITH_EVENTS = "flowless", "flowless, events off", "bare function", " + events"
QUIET = "flowless, events and metrics off"
CALLING = "bare function with the calls"
WARM_UP = 5
LATENCY_MS = 10


@dataclass
class Contender:
    function: measure.Function
    event: object
    samples: measure.Samples = field(default_factory=measure.Samples)
    far: measure.Samples = field(default_factory=measure.Samples)
    """Where each outside call takes LATENCY_MS."""
    calls: int = 0
    """To AWS or the other API, for one event."""


def comparable(response):
    """An answer without its formatting and its random ids."""
    if "body" not in response:
        return response
    return response["statusCode"], json.loads(re.sub(r"[0-9a-f]{32}", "id", response["body"]))


def contenders(case, folder, services, env):
    """Each contender by name, once it has shown that it does the same work as flowless."""
    found, work = {}, {}

    def admit(name, function, event=case.event):
        services.requests.clear()
        response = measure.run(function, [event()], measure.Samples(), env)
        operations = services.operations()
        work[name] = {
            "answer": comparable(response),
            "queued": services.queued(),
            "fetched": operations["GET"],
            "keeps an inbox": any("Item" in operation for operation in operations),
            "events": len(services.published()),
        }
        wanted = {"answer": work[ON]["answer"]} if name == BARE else dict(work[ON])
        if name != ON and not name.endswith(WITH_EVENTS):
            wanted["events"] = 0
        assert wanted.items() <= work[name].items(), f"{name} did {work[name]}, and flowless {work[ON]}"
        calls = operations.total() - operations["ListSubscriptionsByTopic"]
        found[name] = Contender(function, event, calls=calls)

    admit(ON, packaging.flowless(case.source, folder / "on", env, events=True)[case.flow])
    events = services.published()
    assert events, "flowless published no events"
    admit(OFF, packaging.flowless(case.source, folder / "off", env, events=False)[case.flow])
    admit(
        QUIET, packaging.flowless(case.source, folder / "quiet", env, events=False, metrics=False)[case.flow]
    )
    peers = {"Powertools": (packaging.powertools(case.powertools, folder / "powertools"), case.event)}
    if case.chalice:
        peers["Chalice"] = (
            packaging.chalice(case.chalice, folder / "chalice"),
            lambda: for_chalice(case.event()),
        )
    for name, (function, event) in peers.items():
        admit(name, function, event)
        admit(name + WITH_EVENTS, packaging.publishing(function, events), event)
    admit(BARE, packaging.plain("bare.py", folder / "bare"))
    if found[OFF].calls:
        admit(CALLING, packaging.plain("bare_calls.py", folder / "calling", "bare.py"))
        assert found[CALLING].calls == found[OFF].calls
    return found, len(events)


def report(case, found, events):
    def of(name, figure):
        return median(getattr(found[name].far if figure == "billed_wall" else found[name].samples, figure))

    figures = {
        "cold": "Import + first response",
        "warm": "Warm handler",
        "round_trip": "Warm round trip",
        "billed_cold": "Billed CPU, first call",
        "billed_warm": "Billed CPU, warm",
        "peak_mb": "Peak MB",
    }
    print(f"### {case.title}\n\nTimes in ms. With events on, a call publishes {events} of them.\n")
    table(
        ["", *figures.values(), "Zip KB", "Outside calls"],
        [
            [name, *(of(name, figure) for figure in figures), one.function.zip_bytes / 1000, one.calls]
            for name, one in found.items()
        ],
    )

    peers = [name for name in ("Chalice", "Powertools") if name in found]
    publishers = [name + WITH_EVENTS for name in peers]

    def target(title, ours, rivals, figure, limit, floor=0.0):
        mine, best = of(ours, figure) - floor, min(of(name, figure) for name in rivals) - floor
        goal = [f"at most {limit}", verdict(mine <= best * limit)] if limit else ["", ""]
        return [title, mine, best, mine / best, *goal]

    bare = of(BARE, "warm")
    rows = [
        target("Import + first response, events on", ON, peers, "cold", case.cold_limit),
        target("Warm handler above bare, events off", OFF, peers, "warm", 0.5, bare),
        target("Warm handler above bare, events and metrics off", QUIET, peers, "warm", 0.5, bare),
        target("Warm handler above bare, events on", ON, peers, "warm", 1, bare),
        *(
            target(
                "Warm handler above bare with the calls, events off",
                OFF,
                peers,
                "warm",
                0.5,
                of(name, "warm"),
            )
            for name in found.keys() & {CALLING}
        ),
        target("Billed CPU with events, first call", ON, publishers, "billed_cold", 0.5),
        target("Billed CPU with events, warm", ON, publishers, "billed_warm", 0.5),
        target(f"Billed time with events, at {LATENCY_MS} ms a call", ON, publishers, "billed_wall", None),
        target("Peak MB, events off", OFF, peers, "peak_mb", 1),
        target("Peak MB, with events", ON, publishers, "peak_mb", 1),
    ]
    if case is CASES["http"]:
        size = found[ON].function.zip_bytes / 1000
        rows.append(["Zip KB", size, "", "", "under 200", verdict(size < 200)])
    table(["Measure", "flowless", "Best peer", "Ratio", "Target", ""], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; default all")
    parser.add_argument("--rounds", type=int, default=7, help="cold starts of each contender")
    parser.add_argument("--calls", type=int, default=30, help="timed warm calls after each")
    parser.add_argument("--cpu", action="store_true", help="time handlers by CPU, for a busy machine")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    make_environment_safe()
    heading(
        "Functions",
        "Under awslambdaric on Python 3.13, timed inside the process. "
        f"Handlers are timed by {'CPU' if args.cpu else 'wall'} clock. "
        f"Medians of {args.rounds} interleaved starts, each with {args.calls} warm calls. "
        "Outside calls go over TLS to a loopback stub, with a full list of authorities to load. "
        "Peers ship no bytecode, as with `chalice package` and `sam build`; boto3 is precompiled. "
        "The bare function runs the logic alone; with the calls, it also uses http.client or botocore. "
        "flowless logs a line of metrics for each run unless that is off; the peers log nothing. "
        'A peer "+ events" publishes the same events with boto3 before it returns.',
    )
    for case in [CASES[name] for name in args.cases or CASES]:
        with tempfile.TemporaryDirectory() as folder, Services(folder) as services:
            env = {**services.env, "CATALOG_URL": services.url, "QUEUE_PREFIX": f"{services.url}/{ACCOUNT}/"}
            found, events = contenders(case, Path(folder), services, env)
            for _ in range(args.rounds):
                for one in found.values():
                    services.requests.clear()
                    calls = [one.event() for _ in range(1 + WARM_UP + args.calls)]
                    measure.run(one.function, calls, one.samples, env, cpu=args.cpu, warm_up=WARM_UP)
            services.latency = LATENCY_MS / 1000
            for name, one in found.items():
                if name == ON or name.endswith(WITH_EVENTS):
                    measure.run(one.function, [one.event() for _ in range(12)], one.far, env, warm_up=2)
        report(case, found, events)


if __name__ == "__main__":
    main()
