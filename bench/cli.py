"""How long the commands keep a user waiting."""

import resource
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.harness.report import heading, table, verdict
from tests.support.cli import cli
from tests.support.environment import make_environment_safe

ROUNDS = 7
FLOW = """
  - name: quote-{n}
    source: {{type: http, settings: {{path: "/quotes-{n}/{{sku}}", methods: [POST]}}}}
    process:
      - type: validate
        rules: [{{expr: "has(body.count) && body.count > {n}", message: count is too small}}]
      - {{type: set-variable, settings: {{name: total, value: "body.price * body.count + {n}"}}}}
      - type: if
        condition: vars.total > 100{n}
        then:
          process: [{{type: set-variable, settings: {{name: tier, value: '"gold-{n}"'}}}}]
      - type: set-payload
        settings:
          value: '{{"total": vars.total, "tags": body.tags.filter(t, t != "x{n}").map(t, t + "!")}}'
"""


def service(folder, flows):
    """Every expression differs, so that no cache of parsed ones can help."""
    path = Path(folder, f"flows-{flows}.yaml")
    path.write_text("service: {name: bench}\nflows:" + "".join(FLOW.format(n=n) for n in range(flows)))
    return path


def timed(args, expected):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wall, used = time.perf_counter(), cpu()
    done = cli(*args).ok()
    times = (time.perf_counter() - wall) * 1000, (cpu() - used) * 1000
    assert expected in done.stdout, done.stdout
    return times


def main():
    make_environment_safe()
    heading("Commands", f"Medians of {ROUNDS} runs, after one that fills the caches.")
    with tempfile.TemporaryDirectory() as folder:
        data = '{"price": 2.5, "count": 4, "tags": ["a"]}'
        invoke = ["invoke", service(folder, 1), "--flow", "quote-0", "--data", data]
        commands = {
            "`flowless --help`": (150, ["--help"], "invoke"),
            "`invoke`, a flow without queues": (600, invoke, "a!"),
            "`validate`, 200 flows": (2000, ["validate", service(folder, 200)], ""),
        }
        rows = []
        for name, (target, args, expected) in commands.items():
            runs = [timed(args, expected) for _ in range(ROUNDS + 1)][1:]
            wall, cpu = map(median, zip(*runs, strict=True))
            rows.append([name, wall, cpu, f"under {target:,}", verdict(wall < target)])
    table(["Command", "ms", "CPU ms", "Target, ms", ""], rows)


if __name__ == "__main__":
    main()
