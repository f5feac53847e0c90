"""What each connector adds to a function's bundle and to its cold start.

python -m bench.connectors [FLOW...] [--rounds N] [--calls N] [--cpu]
"""

import argparse
import json
import sqlite3
import tempfile
from base64 import b64encode
from pathlib import Path
from statistics import median

from bench.harness import measure, packaging
from bench.harness.cases import FLOWS
from bench.harness.report import heading, table
from bench.harness.services import Services
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import Stub
from tests.support.environment import make_environment_safe
from tests.support.kafka import Cluster
from tests.support.lambda_events import http_event, sqs_event, sqs_record
from tests.support.postgres import Database

WARM_UP = 3


def request(flow, function):
    return http_event("POST", f"/{flow}", {"price": 12.5, "count": 9})


def upload(flow, function):
    service = compile_service(function.folder.parent, purpose="inspect", env={"BROKER": "127.0.0.1:9"})
    queue = service.functions[flow].config["ownQueue"]["name"]
    record = sqs_record({"detail": {"object": {"key": "data/in/a.csv", "size": 9, "etag": "e"}}})
    arn = record["eventSourceARN"].rpartition(":")[0]
    return sqs_event({**record, "eventSourceARN": f"{arn}:{queue}"})


def record(flow, function):
    value = b64encode(b'{"price": 12.5, "count": 9}').decode()
    return {"records": {"quotes-0": [{"topic": "quotes", "partition": 0, "offset": 0, "value": value}]}}


# By flow in flows/connectors.yaml: its row, and its event.
CASES = {
    "none": ("no connector", request),
    "python": ("`python`", request),
    "sqlite": ("`sql`, SQLite", request),
    "postgres": ("`sql`, PostgreSQL", request),
    "aws-call": ("`aws-call`", request),
    "dynamodb-write": ("`dynamodb-write`", request),
    "file-read": ("`file-read`", request),
    "file-write": ("`file-write`", request),
    "file-source": ("`file` source, taking S3's event", upload),
    "bedrock": ("`ai-mapping`, Bedrock", request),
    "anthropic": ("`ai-mapping`, Anthropic", request),
    "schema": ("`ai-mapping`, Anthropic, with `outputSchema`", request),
    "openai": ("`ai-mapping`, OpenAI", request),
    "kafka-publish": ("`kafka-publish`", request),
    "kafka-source": ("`kafka` source, one record", record),
}
# Each provider's connector finds its own members here.
ANSWER = {
    "choices": [{"message": {"role": "assistant", "content": "1"}, "finish_reason": "stop"}],
    "content": [{"type": "text", "text": "1"}],
    "output": {"message": {"role": "assistant", "content": [{"text": "1"}]}},
    "stopReason": "end_turn",
}


def model(request):
    return 200, {"Content-Type": "application/json"}, json.dumps(ANSWER)


def build(folder, env):
    folder.mkdir()
    (folder / "pricing.py").write_text(
        'def total(body):\n    return {"total": body["price"] * body["count"]}\n'
    )
    sqlite3.connect(folder / "rates.db").executescript("CREATE TABLE rates (rate)").connection.close()
    return packaging.flowless(FLOWS / "connectors.yaml", folder, env, events=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("flows", nargs="*", metavar="FLOW", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=9, help="cold starts of each function")
    parser.add_argument("--calls", type=int, default=30, help="warm calls in each round")
    parser.add_argument(
        "--cpu", action="store_true", help="report CPU time, which a busy machine disturbs less"
    )
    args = parser.parse_args()
    make_environment_safe()
    samples = {flow: measure.Samples() for flow in args.flows or CASES}
    with (
        tempfile.TemporaryDirectory() as folder,
        Services(folder) as services,
        Stub(model, Path(folder, "loopback.pem")) as models,
    ):
        cluster = Cluster()
        addresses = {"MODEL_URL": models.url, "BROKER": cluster.address}
        functions = build(Path(folder, "service"), {"DSN": Database().dsn(), **addresses})
        usual = services.answer
        services.answer = lambda request: (200, {}, "") if request.method == "PUT" else usual(request)
        # The stub cannot read the chunks in which the SDK sends an upload's checksum.
        env = {**services.env, "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required"}
        env["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = models.url
        for _ in range(args.rounds):
            for flow, found in samples.items():
                events = [CASES[flow][1](flow, functions[flow])] * (1 + WARM_UP + args.calls)
                response = measure.run(functions[flow], events, found, env, cpu=args.cpu, warm_up=WARM_UP)
                is_done = response in (None, {"batchItemFailures": []}) or response["statusCode"] == 200
                assert is_done, (flow, response)
    heading(
        "Connectors",
        f"Medians of {args.rounds} starts under awslambdaric, in {'CPU' if args.cpu else 'wall'} time, with "
        "process events off. Cold is the import and the first call. AWS and the models are loopback stubs "
        "over TLS, PostgreSQL is a real server on loopback, and Kafka is librdkafka's mock cluster.",
    )
    table(
        ["flow", "zip, KB", "cold, ms", "warm, ms", "peak, MB"],
        [
            [
                CASES[flow][0],
                functions[flow].zip_bytes / 1000,
                *map(median, (found.cold, found.warm, found.peak_mb)),
            ]
            for flow, found in samples.items()
        ],
    )


if __name__ == "__main__":
    main()
