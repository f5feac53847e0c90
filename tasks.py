"""Sets up .venv and runs a task in it. Needs only Python 3.11 or later.

python3 tasks.py demo               run the orders sample, with no AWS account
python3 tasks.py test [ARGS...]     run the tests; ARGS go to pytest
python3 tasks.py test --quick       run all but the slow tests, in under a minute
python3 tasks.py lint               run ruff and mypy
python3 tasks.py bench [NAME...]    run bench/NAME.py, or all of them
"""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / "python"


def run(*command: str | Path) -> int:
    env = {**os.environ, "PATH": os.pathsep.join([str(BIN), os.environ.get("PATH", os.defpath)])}
    # Without cached bytecode, every command that a test or benchmark starts compiles the project again.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.call(command, cwd=ROOT, env=env)


def install(*, extras: bool) -> None:
    """Install the project into .venv, unless pyproject.toml is as it was the last time."""
    import tomllib  # New in 3.11, and an older Python should get the message in main.

    project = (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / ".installed"
    digest = hashlib.sha256(project + bytes(ROOT)).hexdigest()
    wanted = f"{digest} {'extras' if extras else ''}"
    if stamp.exists() and stamp.read_text().startswith(wanted):
        return
    print("Installing into .venv", file=sys.stderr)
    if not any(BIN.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    names = ",".join(tomllib.loads(project.decode())["project"]["optional-dependencies"])
    target = f".[{names}]" if extras else "."
    if run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target):
        sys.exit("The installation failed.")
    stamp.write_text(wanted)


def demo(_args: list[str]) -> int:
    install(extras=False)
    order = ROOT / "samples/orders/order.json"
    command = [BIN / "flowless", "invoke", order.parent, "--flow", "orders-api", "--data", f"@{order}"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(done.stderr)
    result = json.loads(done.stdout)
    logged = [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]
    amount, status = json.loads(order.read_text())["amount"], result["variables"]["httpStatus"]
    print(f"An order for {amount} goes to the flows in samples/orders/orders.yaml.")
    print(f"  orders-api answers {status}: the order is {result['body']['status']}.")
    for line in logged:
        print(f"  {line['flow']} takes it from its queue, and logs: {line['message']}")
    print(f"To watch them in a browser, run: {os.path.relpath(BIN / 'flowless')} dev samples/orders")
    return 0


def test(args: list[str]) -> int:
    install(extras=True)
    if "--quick" in args:
        args = ["-m", "not slow", *(arg for arg in args if arg != "--quick")]
    # A file's tests stay on one worker, since they share deployed stacks and servers.
    return run(PYTHON, "-m", "pytest", "-n", "2", "--dist", "loadfile", "-ra", *args)


def lint(_args: list[str]) -> int:
    install(extras=True)
    checks = [("ruff", "check", "."), ("ruff", "format", "--check", "."), ("mypy",)]
    return max(abs(run(PYTHON, "-m", *check)) for check in checks)


def bench(names: list[str]) -> int:
    known = sorted(path.stem for path in (ROOT / "bench").glob("[!_]*.py"))
    if unknown := [name for name in names if name not in known]:
        print(f"No benchmark is called {unknown[0]}. Choose from: {', '.join(known)}.", file=sys.stderr)
        return 2
    install(extras=True)
    return max(abs(run(PYTHON, "-m", f"bench.{name}")) for name in names or known)


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("flowless needs Python 3.11 or later.")
    tasks = {"demo": demo, "test": test, "lint": lint, "bench": bench}
    name, *args = sys.argv[1:] or [""]
    if name not in tasks:
        print(__doc__, file=sys.stderr)
        return 0 if name in ("-h", "--help") else 2
    return tasks[name](args)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
