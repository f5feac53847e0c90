"""`flowless dev`: requests a second beside `chalice local`, the wait after a save, and memory."""

import contextlib
import json
import os
import re
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.cli import service
from bench.harness.packaging import CHALICE, PEERS
from bench.harness.report import heading, table, verdict
from tests.support import tools
from tests.support.dev_server import DevServer
from tests.support.environment import free_port, make_environment_safe
from tests.support.ministack import request
from tests.support.waiting import eventually

FLOW = Path(__file__).with_name("flows") / "http.yaml"
ORDER = {"price": 2.5, "count": 4, "tags": ["a"]}
BAD_ORDER = {**ORDER, "price": "2.50"}
ROUNDS, SECONDS, SAVES = 3, 1.0, 15
LOADS = {
    "1 client, kept alive": (1, True),
    "8 clients, kept alive": (8, True),
    "64 clients, kept alive": (64, True),
    "1 client, a connection for each request": (1, False),
    "4 clients, a connection for each request": (4, False),
}


@contextlib.contextmanager
def chalice_local(folder):
    """On the interpreter that flowless runs on. Its log goes to a file, as that of `dev` does."""
    project = Path(folder, "chalice")
    (project / ".chalice").mkdir(parents=True)
    (project / ".chalice" / "config.json").write_text(json.dumps({"version": "2.0", "app_name": "peer"}))
    shutil.copy(PEERS / "chalice_http.py", project / "app.py")
    shutil.copy(PEERS / "logic.py", project)
    program = tools.venv("chalice-local", CHALICE, python=sys.executable).with_name("chalice")
    port = free_port()
    command = [program, "local", "--host", "127.0.0.1", "--port", str(port), "--no-autoreload"]

    def answers():
        with contextlib.suppress(ConnectionError):
            return request(port, "POST", "/quotes/a", ORDER).status == 200

    with (
        open(project / "log", "wb") as log,
        subprocess.Popen(command, cwd=project, stdout=log, stderr=log) as peer,
    ):
        try:
            eventually(answers)
            yield port, peer.pid
        finally:
            peer.terminate()


def load(port, clients, keep_alive, seconds=None, count=None, order=ORDER):
    """Each client sends its next request when it has an answer. Gives the number answered, and the time."""
    body = json.dumps(order)
    head = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    head += "" if keep_alive else "Connection: close\r\n"
    text = f"POST /quotes/a HTTP/1.1\r\n{head}\r\n{body}".encode()
    waiting = selectors.DefaultSelector()

    def connect():
        client = socket.create_connection(("127.0.0.1", port))
        waiting.register(client, selectors.EVENT_READ, bytearray())
        client.sendall(text)

    for _ in range(clients):
        connect()
    answered, started = 0, time.perf_counter()
    while waiting.get_map():
        for (client, _, _, answer), _ in waiting.select():
            answer += client.recv(65536) or sys.exit("the server hung up")
            if not answer.endswith(b"}"):
                continue
            assert (b"flow failed" if order is BAD_ORDER else b'"plain"') in answer, answer
            answered += 1
            answer.clear()
            more = answered + clients <= count if count else time.perf_counter() < started + seconds
            if more and keep_alive:
                client.sendall(text)
                continue
            waiting.unregister(client)
            client.close()
            if more:
                connect()
    return answered, time.perf_counter() - started


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def throughput(folder):
    rows = []
    with DevServer(FLOW) as dev, chalice_local(folder) as peer:
        servers = [(dev.port, dev.process.pid), peer]
        first, second = (request(port, "POST", "/quotes/a", ORDER).json() for port, _ in servers)
        assert first == second, (first, second)
        for name, (clients, keep_alive) in LOADS.items():
            rates, costs = ([], []), ([], [])
            for _ in range(ROUNDS):
                for (port, pid), rate, cost in zip(servers, rates, costs, strict=True):
                    used = cpu_seconds(pid)
                    answered, seconds = load(port, clients, keep_alive, SECONDS)
                    rate.append(answered / seconds)
                    cost.append((cpu_seconds(pid) - used) / answered * 1e6)
            ours, theirs = map(median, rates)
            rows.append([name, ours, theirs, ours / theirs, verdict(ours >= 2 * theirs), *map(median, costs)])
    columns = [
        "Requests a second",
        "`dev`",
        "`chalice local`",
        "Ratio",
        "2x",
        "`dev`, CPU µs",
        "Chalice, CPU µs",
    ]
    table(columns, rows)


def save_to_answer(folder, flows):
    """Every save changes every flow, so that nothing compiled earlier can be reused."""
    path = service(folder, flows)
    text, waits = path.read_text(), []
    with DevServer(path) as dev:
        for save in range(SAVES):
            time.sleep(0.3)
            started = time.perf_counter()
            path.write_text(text.replace('"!"', f'"!{save}"'))
            while dev.http("POST", "/quotes-0/a", ORDER).json()["tags"] != [f"a!{save}"]:
                time.sleep(0.005)
            waits.append((time.perf_counter() - started) * 1000)
    return median(waits), max(waits)


def memory(is_watched, order=ORDER):
    """Resident megabytes after 10,000, 50,000 and 100,000 requests."""
    sizes = []
    with DevServer(FLOW) as dev:
        for _ in range(10):
            load(dev.port, 8, True, count=10_000, order=order)
            if is_watched:
                dev.updates()
            sizes.append(megabytes(dev.process.pid))
    return sizes[0], sizes[4], sizes[9], verdict(sizes[9] - sizes[0] < 2)


def main():
    make_environment_safe()
    heading(
        "The dev server",
        f"Medians of {ROUNDS} alternating rounds of {SECONDS:g} s, and of {SAVES} saves. Both servers run "
        "the same logic on the same Python, and log each request. The clients share the machine.",
    )
    with tempfile.TemporaryDirectory() as folder:
        throughput(folder)
        usual, large = save_to_answer(folder, 20), save_to_answer(folder, 200)
    rows = [["20 flows", *usual, verdict(usual[0] < 300)], ["200 flows", *large, ""]]
    table(["Save to new answer", "ms", "Slowest, ms", "Under 300"], rows)
    rows = [["Requests alone", *memory(False)], ["With the inspector's runs fetched", *memory(True)]]
    rows.append(["With every run failing, and fetched", *memory(True, BAD_ORDER)])
    table(["Resident MB after requests", "10,000", "50,000", "100,000", "Within 2 MB"], rows)


if __name__ == "__main__":
    main()
