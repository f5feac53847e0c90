"""A large CSV file through a reshaping flow into PostgreSQL and into S3, beside a hand-written handler.

python -m bench.csv_import [--mb N]
"""

import argparse
import json
import random
import re
import shutil
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from bench.harness import measure, packaging
from bench.harness.bills import AWS_MS
from bench.harness.cases import FLOWS
from bench.harness.report import heading, table, verdict
from bench.harness.services import Services, operation_of
from flowless.compiler.compile import compile_service
from flowless.local.world import World
from tests.support import tools
from tests.support.environment import make_environment_safe
from tests.support.lambda_events import sqs_event, sqs_record
from tests.support.postgres import Database

SOURCE = FLOWS / "csv_import.yaml"
TABLE = "orders (id bigint PRIMARY KEY, sku text, customer text, quantity int, total float8, day date)"
NAMES = ("Ada", "Bo", "Chidi", "Dagný", "Eve", "Farid", "Grete", "Hiro")
NOTES = ("", "Leave it at the door of the second house", '"Ring twice, then wait for the porter"')


def csv_file(megabytes):
    chance, lines, size = random.Random(1), ["id,sku,first,last,email,quantity,price,day,note\r\n"], 0
    while size < megabytes * 1e6:
        first, last = chance.choices(NAMES, k=2)
        lines.append(
            f"{len(lines)},sku-{chance.randrange(99_999):05},{first},{last}sen,{len(lines)}@shop.example.com,"
            f"{chance.randint(1, 20)},{chance.randrange(100, 99_999) / 100},"
            f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02},{chance.choice(NOTES)}\r\n"
        )
        size += len(lines[-1])
    return "".join(lines).encode(), len(lines) - 1


class Files(Services):
    """It also serves the file, and takes what is written."""

    def __init__(self, folder, data):
        super().__init__(folder)
        self.data, self.latency, self.subscribed = data, AWS_MS / 1000, False
        # The stub reads no chunks, in which boto3 would send an object with its checksum.
        self.env["AWS_REQUEST_CHECKSUM_CALCULATION"] = "when_required"

    def answer_to(self, request):
        if request.method == "PUT":
            return 200, {"ETag": '"e"'}, ""
        if request.method != "GET":
            return super().answer_to(request)
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", "")):
            return 206, {}, self.data[int(span[1]) : int(span[2]) + 1]
        return 200, {}, self.data

    def written(self):
        """The number of rows in the objects, and a sum of their hashes."""
        bodies = [request.body for request in self.requests if request.method == "PUT"]
        rows = [hash(frozenset(json.loads(line).items())) for body in bodies for line in body.splitlines()]
        return len(rows), sum(rows)


def deliveries(files, queue):
    """S3's event, and then each message that the function sends to its own queue."""
    found = {"key": "data/in/orders.csv", "size": len(files.data), "etag": "e", "sequencer": str(time.time())}
    yield sqs_event(sqs_record({"detail": {"object": found}}, queue=queue))
    # The list grows meanwhile.
    for request in files.requests:
        if operation_of(request).startswith("SendMessage"):
            sent = json.loads(request.body)
            assert sent["QueueUrl"].endswith(queue), f"a dead letter: {str(sent)[:2000]}"
            for each in sent.get("Entries", [sent]):
                yield sqs_event(
                    sqs_record(each["MessageBody"], queue=queue, attributes=each["MessageAttributes"])
                )


def hand_written(folder):
    requirement = f"psycopg[binary]=={version('psycopg')}"

    def install(target):
        tools.uv("pip", "install", "--quiet", "--python", tools.python313(), "--target", target, requirement)

    shutil.copytree(tools.installed("psycopg", requirement, install), folder)
    return packaging.plain("csv_import.py", folder)


def timed(function, files, queue, env):
    """Seconds, CPU seconds and peak MB, from the import to the end of the last invocation."""
    files.requests.clear()
    samples = measure.Samples()
    response = measure.run(function, deliveries(files, queue), samples, env, timeout=900)
    assert not (response or {}).get("batchItemFailures"), samples.log
    seconds = (samples.cold[0] + sum(samples.billed_wall)) / 1000
    return seconds, (samples.billed_cold[0] + sum(samples.billed_warm)) / 1000, samples.peak_mb[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mb", type=int, default=100, help="the size of the file")
    megabytes = parser.parse_args().mb
    make_environment_safe()
    data, count = csv_file(megabytes)
    heading(
        f"A CSV file of {megabytes} MB, with {count:,} rows",
        "Under awslambdaric on Python 3.13, cold start included. S3 and SQS are a loopback stub over TLS "
        f"that adds {AWS_MS} ms to each call, DynamoDB is moto, and PostgreSQL is on loopback. "
        "Both contenders commit 1,000 rows at a time, or write 10,000 to an object of JSON lines, and must "
        "leave the same rows. flowless also saves its place and goes on in new invocations; the time "
        "between those is not counted.",
    )
    database, rows = Database(), []
    service = compile_service(SOURCE, env={"DSN": database.dsn()})
    with (
        tempfile.TemporaryDirectory() as name,
        Files(name, data) as files,
        closing(World([service])) as world,
    ):
        url, key = world.account.admit("dynamodb")
        env = {**files.env, "DSN": database.dsn(), "AWS_ENDPOINT_URL_DYNAMODB": url, "AWS_ACCESS_KEY_ID": key}
        ours = packaging.flowless(SOURCE, Path(name, "ours"), env, events=True)
        peer = hand_written(Path(name, "peer"))
        for title, flow, handler in (("PostgreSQL", "postgres", "postgres"), ("S3", "s3", "to_s3")):
            queue, figures, results = service.functions[flow].needs.queues.own.name, [], []
            for function in (ours[flow], replace(peer, handler=f"app.{handler}")):
                database.query(f"DROP TABLE IF EXISTS orders; CREATE TABLE {TABLE}")
                figures.append(timed(function, files, queue, env))
                [stored] = database.query("SELECT count(*), sum(hashtext(orders::text)) FROM orders")
                results.append(files.written() if flow == "s3" else stored)
            assert results[0] == results[1] and results[0][0] == count, results
            ratio = figures[1][0] / figures[0][0]
            for who, (seconds, cpu, peak) in zip(("flowless", "hand-written"), figures, strict=True):
                ends = [ratio, verdict(ratio >= 1), verdict(ratio >= 2)] if who == "flowless" else [""] * 3
                rows.append([title, who, count / seconds, cpu, peak, *ends])
    columns = ["Rows a second", "CPU seconds", "Peak MB", "Times as fast", "Level", "Twice"]
    table(["Into", "", *columns], rows)


if __name__ == "__main__":
    main()
