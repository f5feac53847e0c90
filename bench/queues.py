"""AWS calls and CPU time for each queued message, beside hand-written handlers with the same guarantees.

python -m bench.queues [--rounds N] [--calls N]
"""

import argparse
import json
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from bench.harness import measure, packaging
from bench.harness.cases import FLOWS
from bench.harness.report import heading, table, verdict
from bench.harness.services import Services
from tests.support.environment import ACCOUNT, make_environment_safe
from tests.support.lambda_events import sqs_event, sqs_record

WARM_UP = 3
BATCH = 10
REPLY = json.dumps({"v": 1, "message": {"body": {"total": 112.5}, "raw": False, "vars": {}}})
ORDER = {"price": 12.5, "count": 9}
BODIES = {
    "30 bytes": ORDER,
    "60 KB": {**ORDER, "lines": [{"sku": f"A{n}", "name": "Anvil", "price": n + 0.5} for n in range(1300)]},
}


@dataclass
class Step:
    """One function's part in a message's way, and what it took for each message."""

    function: measure.Function
    event: object
    messages: int = 1
    samples: measure.Samples = field(default_factory=measure.Samples)
    calls: float = 0

    @property
    def cpu(self):
        return median(self.samples.billed_warm) / self.messages


def steps_of(functions, body, services, env):
    """Each consumer gets the very messages that its own sender sent."""
    steps = {}
    for sender, consumer in (("send", "consume"), ("ask", "answer")):
        services.requests.clear()
        answer = measure.run(functions[sender], [body], measure.Samples(), env)
        assert answer == (body if sender == "send" else {"total": 112.5}), answer
        sent = json.loads(services.requests[0].body)
        records = [
            sqs_record(sent["MessageBody"], attributes=sent.get("MessageAttributes")) for _ in range(BATCH)
        ]
        assert measure.run(functions["work"], [sqs_event(*records)], measure.Samples(), env) == {
            "batchItemFailures": []
        }
        assert services.operations()["PUT"] == (BATCH if sender == "ask" else 0)
        steps[sender] = Step(functions[sender], body)
        steps[consumer] = Step(functions["work"], sqs_event(*records), BATCH)
    return steps


def _answer_for_s3(request):
    return {"GET": (200, {}, REPLY), "PUT": (200, {}, "")}.get(request.method)


def peer_functions(folder):
    sender = packaging.powertools("powertools_requests.py", folder / "sender")
    return {
        "send": replace(sender, handler="app.send"),
        "ask": replace(sender, handler="app.ask"),
        "work": packaging.powertools("powertools_replies.py", folder / "worker"),
    }


def row(title, parts, ours, theirs):
    calls, peer_calls = (sum(steps[part].calls for part in parts) for steps in (ours, theirs))
    cpu, peer_cpu = (sum(steps[part].cpu for part in parts) for steps in (ours, theirs))
    met = verdict(calls <= peer_calls and cpu <= peer_cpu)
    return [title, f"{calls:g}", f"{peer_calls:g}", cpu, peer_cpu, cpu / peer_cpu, met]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3, help="starts of each function")
    parser.add_argument("--calls", type=int, default=15, help="timed warm calls after each")
    args = parser.parse_args()
    make_environment_safe()
    heading(
        "Queues",
        "AWS calls and CPU milliseconds for each message, warm, under awslambdaric on Python 3.13, with "
        f"process events off. Medians of {args.rounds} interleaved starts of {args.calls} calls; "
        f"a consumer takes {BATCH} messages a call. AWS is a loopback stub over TLS, and a reply is there at "
        "the first look. The peer uses boto3, and Powertools' batch and idempotency utilities. "
        "The target is no more of either.",
    )
    rows = []
    with tempfile.TemporaryDirectory() as name, Services(name) as services:
        agree = services.answer
        services.answer = lambda request: _answer_for_s3(request) or agree(request)
        folder = Path(name)
        env = {**services.env, "OWNER": ACCOUNT, "QUEUE_URL": f"{services.url}/{ACCOUNT}/work"}
        # The stub reads no chunked uploads.
        env["AWS_REQUEST_CHECKSUM_CALCULATION"] = "when_required"
        contenders = (
            packaging.flowless(FLOWS / "queues.yaml", folder / "ours", env, events=False),
            peer_functions(folder),
        )
        for size, body in BODIES.items():
            ours, theirs = (steps_of(functions, body, services, env) for functions in contenders)
            for _ in range(args.rounds):
                for step in (
                    each for pair in zip(ours.values(), theirs.values(), strict=True) for each in pair
                ):
                    services.requests.clear()
                    events = [step.event] * (1 + WARM_UP + args.calls)
                    measure.run(step.function, events, step.samples, env, warm_up=WARM_UP)
                    step.calls = len(services.requests) / len(events) / step.messages
            ways = {
                "Send": ["send"],
                "Consume": ["consume"],
                "Request and reply, both sides": ["ask", "answer"],
            }
            rows += [row(f"{title}, {size}", parts, ours, theirs) for title, parts in ways.items()]
    table(["", "Calls", "Peer's calls", "CPU", "Peer's CPU", "Ratio", ""], rows)


if __name__ == "__main__":
    main()
