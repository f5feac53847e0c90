"""How long `flowless test`, the Python API and local queues take."""

import json
import resource
import tempfile
import time
from pathlib import Path
from statistics import median

import flowless
from bench.harness.report import heading, table, verdict
from tests.support.cli import cli
from tests.support.dev_server import DevServer
from tests.support.environment import make_environment_safe
from tests.support.waiting import eventually

ROUNDS = 3
PER_REQUEST = 1000
SERVICE = """
service: {name: bench}
env: [{name: RATE, default: "2"}]
flows:
  - name: quote
    source: {type: http, settings: {path: "/quotes/{sku}", methods: [POST]}}
    process:
      - type: validate
        rules: [{expr: "has(body.count) && body.count > 0", message: count is needed}]
      - {type: enrich, name: stock, body: [{type: log}], setVars: {stock: "10"}}
      - {type: queue-dispatch, settings: {subject: '"audit"'}}
      - {type: set-payload, name: price, settings: {value: '{"total": body.count * int(env.RATE)}'}}
  - name: audit
    source: {type: queue, settings: {subject: audit}}
    process: [{type: set-variable, settings: {name: seen, value: "true"}}]
  - name: fan-out
    source: {type: http, settings: {path: /fan-out, methods: [POST]}}
    process:
      - type: foreach
        items: lists.range(int(body))
        body: [{type: queue-dispatch, settings: {subject: '"audit"'}}]
  - name: pass-on
    process: [{type: set-variable, settings: {name: rows, value: size(body)}}]
"""
PLAIN = "  - {{name: case {n}, input: {{data: {{count: {n}}}}}, expect: {{body: {{total: {total}}}}}}}\n"
# Every expression differs, so that no cache of compiled ones can help.
FULL = """
  - name: case {n}
    request: {{path: /quotes/A{n}, data: {{count: {n}}}}}
    mocks:
      quote.stock: {{cases: [{{when: body.count == {n}, body: {{count: {n}}}, vars: {{stock: 1}}}}]}}
    expect: {{status: 200, body: {{total: {total}}}, that: ['vars.sku == "A{n}"']}}
    spies:
      quote.price: {{count: 1, records: [{{input: {{body: {{count: {n}}}}}}}]}}
    dispatched: {{audit: {{count: 1}}}}
"""
OWN_ENV = """
  - {{name: case {n}, env: {{RATE: {n}}}, input: {{data: {{count: 2}}}},
    expect: {{body: {{total: {total}}}}}}}
"""
DELIVERED = (
    "  - {{name: case {n}, deliver: true, input: {{data: {{count: {n}}}}}, runs: {{audit: {{count: 1}}}}}}\n"
)


def time_suite(folder, case, count):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cases = "".join(case.format(n=n, total=2 * n) for n in range(1, count + 1))
    Path(folder, "flows_test.yaml").write_text(f"flow: quote\ncases:\n{cases}")
    times = []
    for _ in range(ROUNDS):
        wall, used = time.perf_counter(), cpu()
        done = cli("test", folder).ok()
        times.append((time.perf_counter() - wall, cpu() - used))
        assert f"{count} passed" in done.stdout, done.stdout
    return map(median, zip(*times, strict=True))


def time_api(service, rows, calls):
    body = [
        {"id": n, "name": f"customer {n}", "price": n + 0.5, "tags": ["a", "b"], "vip": False}
        for n in range(rows)
    ]
    times = []
    for _ in range(calls):
        started = time.process_time()
        assert len(service.invoke("pass-on", body).body) == rows
        times.append((time.process_time() - started) * 1000)
    return [f"{len(json.dumps(body)):,} bytes", median(times)]


def time_queue(folder, count):
    """From the first send until the last message is consumed."""
    started = time.perf_counter()
    done = cli("invoke", folder, "--flow", "fan-out", "--data", count, "--json").ok()
    invoked = time.perf_counter() - started
    assert [run["status"] for run in done.json()["runs"]] == ["completed"] * count
    with DevServer(folder) as dev:
        started = time.perf_counter()
        for _ in range(0, count, PER_REQUEST):
            assert dev.http("POST", "/fan-out", min(count, PER_REQUEST)).status == 200
        eventually(lambda: dev.log.count("audit completed") == count, 120)
        return [f"{count:,}", invoked, time.perf_counter() - started]


def main():
    make_environment_safe()
    heading("Suites", f"The whole `flowless test` command, start-up included; medians of {ROUNDS} runs.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "flows.yaml").write_text(SERVICE)
        rows = []
        for name, case, count, target in (
            ("input and body", PLAIN, 500, 2),
            ("request, mock, spy, expressions and a dispatch", FULL, 500, 2),
            ("each with its own env", OWN_ENV, 500, 2),
            ("input and body", PLAIN, 5000, None),
            ("delivered to a consumer on moto", DELIVERED, 50, None),
        ):
            wall, cpu = time_suite(folder, case, count)
            rows.append(
                [
                    name,
                    count,
                    wall,
                    cpu,
                    *([f"under {target}", verdict(wall < target)] if target else ["", ""]),
                ]
            )
        table(["Cases", "How many", "s", "CPU s", "Target, s", ""], rows)
        with flowless.load(folder) as service:
            sizes = [time_api(service, 1, 2000), time_api(service, 5_500, 9), time_api(service, 55_000, 3)]
        table(["Body through `invoke(...).body`, checked and copied both ways", "CPU ms"], sizes)
        rows = [time_queue(folder, count) for count in (1, 1000, 10_000)]
        table(["Messages through a queue, once, moto's start included", "`invoke`, s", "`dev`, s"], rows)


if __name__ == "__main__":
    main()
