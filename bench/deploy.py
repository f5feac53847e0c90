"""What the commands that use an account ask of AWS, for a service of the usual size and of ten times that."""

import json
import resource
import tempfile
import time
from pathlib import Path

from bench.harness.report import heading, table
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.environment import aws_env, make_environment_safe
from tests.support.ministack import Ministack, request
from tests.support.waiting import eventually

LATENCY = 0.05
SIZES = {5: 100, 50: 1000}
"""Dead letters, by the number of flows."""
FIVE_FLOWS = """
  - name: take-{n}
    source: {{type: http, settings: {{path: /take-{n}, methods: [POST]}}}}
    process: [{{type: queue-dispatch, subject: '"check-{n}"'}}]
  - name: check-{n}
    source: {{type: queue, settings: {{subject: check-{n}}}}}
    process: [{{type: queue-dispatch, subject: '"keep-{n}"'}}]
  - name: keep-{n}
    source: {{type: queue, settings: {{subject: keep-{n}}}}}
    process: [{{type: log, message: '"kept"'}}]
  - name: show-{n}
    source: {{type: http, settings: {{path: /show-{n}, methods: [GET]}}}}
    process: [{{type: set-payload, value: '"first"'}}]
  - name: sweep-{n}
    source: {{type: cron, settings: {{schedule: "@yearly"}}}}
    process: [{{type: log, message: '"swept"'}}]
"""


class Distance(Stub):
    """Stands before the emulator, delays each call, and notes when it began and ended."""

    def __init__(self, emulator):
        super().__init__(self._forward)
        self._port = emulator.port
        self.spans = []

    def _forward(self, call):
        began = time.perf_counter()
        time.sleep(LATENCY)
        headers = {name: value for name, value in call.headers.items() if name != "expect"}
        answer = request(self._port, call.method, call.path, call.body, headers)
        self.spans.append((time.perf_counter(), began))
        kept = {name: value for name, value in answer.headers.items() if name.lower() != "content-length"}
        return answer.status, kept, answer.body

    def in_series(self):
        """The longest chain of calls of which each began after the one before had ended."""
        count, free = 0, 0.0
        for ended, began in sorted(self.spans):
            if began >= free:
                count, free = count + 1, ended
        return count


def measure(emulator, distance, folder, flows):
    def timed(name, expected, *args):
        def cpu():
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        distance.spans.clear()
        wall, used = time.perf_counter(), cpu()
        done = cli(*args, cwd=folder, env=aws_env(distance.url), timeout=900).ok()
        assert expected in done.stdout + done.stderr, done
        figures = len(distance.spans), distance.in_series(), time.perf_counter() - wall, cpu() - used
        rows.append([name, flows, *figures])
        return done

    rows, letters, file = [], SIZES[flows], Path(folder, "flows.yaml")
    text = f"service: {{name: s{flows}}}\nflows:" + "".join(FIVE_FLOWS.format(n=n) for n in range(flows // 5))
    file.write_text(text)
    cli("build", cwd=folder).ok()
    stack = timed("`deploy`, the first", "created flow", "deploy", "--yes", "--json").json()
    timed("`deploy`, unchanged", "Nothing changed", "deploy", "--yes")
    file.write_text(text.replace("first", "second", 1))
    timed("`plan`, one flow edited", "show-0: code", "plan")
    timed("`deploy`, one flow edited", "uploading 1 of", "deploy", "--yes")
    timed("`status`", "keep-0", "status")

    emulator.http(stack["apiId"], "POST", "/take-0", {})
    eventually(
        lambda: "flowless_run" in "".join(emulator.logs(f"/aws/lambda/{stack['functions']['keep-0']}"))
    )
    timed("`logs`", "kept", "logs")
    timed("`trace`, three runs", "take-0", "trace")

    functions, sqs = emulator.client("lambda"), emulator.client("sqs")
    for mapping in functions.list_event_source_mappings(FunctionName=stack["functions"]["keep-0"])[
        "EventSourceMappings"
    ]:
        functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=False)
    for first in range(0, letters, 10):
        entries = [{"Id": str(n), "MessageBody": json.dumps({"n": first + n})} for n in range(10)]
        sqs.send_message_batch(QueueUrl=stack["queues"]["keep-0"] + "-dlq", Entries=entries)
    timed(f"`dlq list`, {letters:,} letters", f"{letters:,} dead letters found", "dlq", "list")
    timed(f"`dlq redrive`, {letters:,} letters", f"{letters:,} dead letters sent", "dlq", "redrive")
    sqs.purge_queue(QueueUrl=stack["queues"]["keep-0"])
    timed("`destroy`", "is deleted", "destroy", "--yes")
    return rows


def main():
    make_environment_safe()
    heading(
        "Deploying and operating",
        f"One run each, on ministack, with {LATENCY * 1000:.0f} ms added to every call. "
        "CloudFormation's own work, which takes minutes on AWS, takes seconds there.",
    )
    with tempfile.TemporaryDirectory() as root, Ministack(root) as emulator, Distance(emulator) as distance:
        rows = [
            row for flows in SIZES for row in measure(emulator, distance, tempfile.mkdtemp(dir=root), flows)
        ]
    table(["Command", "Flows", "AWS calls", "In series", "s", "CPU s"], rows)


if __name__ == "__main__":
    main()
