"""`flowless build` of 50 flows, beside `sam build` of 50 equivalent functions."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from bench.cli import service
from bench.harness.report import heading, table, verdict
from tests.support.cli import cli
from tests.support.environment import make_environment_safe
from tests.support.tools import python313, venv

FLOWS = 50
ROUNDS = 5
HANDLER = """import json


def handler(event, context):
    body = json.loads(event["body"])
    if not body.get("count", 0) > {n}:
        return {{"statusCode": 400, "body": json.dumps({{"error": "count is too small"}})}}
    total = body["price"] * body["count"] + {n}
    tags = [tag + "!" for tag in body["tags"] if tag != "x{n}"]
    return {{"statusCode": 200, "body": json.dumps({{"total": total, "tags": tags}})}}
"""


def sam_project(folder, shared_code):
    """Handlers with no dependencies, SAM's lightest work. It builds a shared folder only once."""
    functions = {}
    for n in range(FLOWS):
        code = folder / ("src" if shared_code else f"quote{n}")
        code.mkdir(parents=True, exist_ok=True)
        (code / f"quote{n}.py").write_text(HANDLER.format(n=n))
        route = {"Type": "HttpApi", "Properties": {"Path": f"/quotes-{n}/{{sku}}", "Method": "POST"}}
        properties = {"CodeUri": code.name, "Handler": f"quote{n}.handler", "Runtime": "python3.13"}
        functions[f"Quote{n}"] = {
            "Type": "AWS::Serverless::Function",
            "Properties": {**properties, "Events": {"Route": route}},
        }
    template = {"Transform": "AWS::Serverless-2016-10-31", "Resources": functions}
    (folder / "template.yaml").write_text(json.dumps(template))
    return folder


def measure(builds):
    """Each one's medians of wall and CPU time. They take turns, so that other load weighs on all alike."""

    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def run(build, output, pattern):
        shutil.rmtree(output, ignore_errors=True)
        wall, used = time.perf_counter(), cpu()
        build()
        times = time.perf_counter() - wall, cpu() - used
        assert len(list(output.glob(pattern))) == FLOWS
        return times

    rounds = [[run(*build) for build in builds] for _ in range(ROUNDS + 1)]
    return [[median(times) for times in zip(*runs, strict=True)] for runs in zip(*rounds[1:], strict=True)]


def main():
    make_environment_safe()
    sam = venv("sam", "aws-sam-cli").with_name("sam")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = {
            **os.environ,
            "SAM_CLI_TELEMETRY": "0",
            "__SAM_CLI_APP_DIR": str(folder / "sam-settings"),
            "PATH": os.pathsep.join([str(Path(python313()).parent), os.environ["PATH"]]),
        }

        # Otherwise it would ask the package index for its latest version.
        (folder / "sam-settings").mkdir()
        (folder / "sam-settings/metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))

        def run_sam(*args, cwd=folder):
            return subprocess.run([sam, *args], cwd=cwd, env=env, check=True, capture_output=True, text=True)

        heading(
            f"Building {FLOWS} functions",
            f"Medians of {ROUNDS} runs, after one that fills the caches. "
            f"{run_sam('--version').stdout.strip()}. "
            "flowless also compiles bytecode and writes zips, which `sam build` does not. "
            "Its cache holds its own runtime, compiled and zipped, and nothing of these flows.",
        )
        flows, out = service(folder, FLOWS), folder / "out"
        builds = [(lambda: cli("build", flows, "--out", out).ok(), out, "*.zip")]
        for shared_code in (False, True):
            project = sam_project(folder / f"sam-{shared_code}", shared_code)
            builds.append((partial(run_sam, "build", cwd=project), project / ".aws-sam", "build/Quote*"))
        own, *peers = measure(builds)
        rows = [["`flowless build`", *own, "under 3 s", verdict(own[0] < 3)]]
        for label, peer in zip(("a folder each", "one shared folder"), peers, strict=True):
            ratio = peer[0] / own[0]
            rows.append(
                [f"`sam build`, {label}", *peer, f"2x flowless's; is {ratio:.1f}x", verdict(ratio >= 2)]
            )
    table(["Command", "s", "CPU s", "Target", ""], rows)


if __name__ == "__main__":
    main()
