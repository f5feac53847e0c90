"""A suite reaches no outside server by accident. Every name here leads to loopback, even if the guard fails."""

import json
import socket
from contextlib import suppress

import pytest

from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.environment import free_port
from tests.support.flows import write_service

OUTSIDE = "outside.invalid"
CODE = f"""
import socket, urllib.request
from concurrent.futures import ThreadPoolExecutor

def swallow(body):
    try:
        urllib.request.urlopen("http://{OUTSIDE}/")
    except BaseException:
        return "fine"

def threaded(body):
    with ThreadPoolExecutor() as pool:
        pool.submit(socket.create_connection, ("{OUTSIDE}", 80)).result().close()
"""
REST = {"type": "rest", "connector": "api", "path": "/"}
BLOCKS = {
    "rest": REST,
    "rest-dynamic": {"type": "rest-dynamic", "connector": "api", "method": '"GET"', "path": '"/"'},
    "oauth": {**REST, "connector": "signed"},
    "proxied": {**REST, "connector": "secure"},
    "sql": {"type": "sql", "connector": "db", "query": "SELECT 1"},
    "model": {"type": "ai-embed", "connector": "model", "text": '"a"', "model": "m"},
    "kafka": {"type": "kafka-publish", "connector": "kafka", "topic": '"t"', "value": "1"},
    "keys": {"type": "jwt-validate", "issuer": f"https://{OUTSIDE}", "audience": "a", "tokenHeader": "t"},
    "python": {"type": "python", "function": "own.swallow"},
    "thread": {"type": "python", "function": "own.threaded"},
}


@pytest.fixture
def server(monkeypatch):
    resolve = socket.getaddrinfo
    with Stub(lambda request: (200, {}, "{}")) as stub:
        port = int(stub.url.rpartition(":")[2])

        def to_loopback(host, wanted, *_, **__):
            # With this flag the real resolver asks no server.
            with suppress(socket.gaierror):
                return resolve(host, wanted, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
            return resolve("127.0.0.1", port, type=socket.SOCK_STREAM)

        monkeypatch.setattr(socket, "getaddrinfo", to_loopback)
        # It has a resolver of its own.
        monkeypatch.setattr("flowless.components.kafka.publisher.Producer", None)
        monkeypatch.setenv("https_proxy", stub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("http_proxy", raising=False)
        monkeypatch.delenv("HTTP_PROXY", raising=False)
        yield stub


def run_suite(folder, server, blocks, *options, cases=({},), **keys):
    oauth = {"type": "oauth2", "tokenURL": f"https://{OUTSIDE}/t", "clientID": "a", "clientSecret": "b"}
    connectors = {
        "api": ("http-client", {"baseURL": f"http://{OUTSIDE}"}),
        "secure": ("http-client", {"baseURL": f"https://{OUTSIDE}"}),
        "near": ("http-client", {"baseURL": server.url}),
        "signed": ("http-client", {"baseURL": server.url, "auth": oauth}),
        "db": (
            "database",
            {"driver": "postgres", "dsn": f"host={OUTSIDE} hostaddr=127.0.0.1 port={free_port()}"},
        ),
        "model": ("llm-openai", {"baseURL": f"https://{OUTSIDE}/v1", "apiKey": "k", "model": "m"}),
        "kafka": ("kafka", {"brokers": ["127.0.0.1:9"], "localBrokers": f"127.0.0.1:9,{OUTSIDE}:9092"}),
    }
    service = {
        "service": {"name": "demo"},
        "connectors": [{"name": name, "type": type, "settings": s} for name, (type, s) in connectors.items()],
        "flows": [{"name": "f", "process": blocks}],
    }
    # An unsigned token whose header is {"alg":"RS256"}.
    input = {"vars": {"t": "eyJhbGciOiJSUzI1NiJ9.e30.AA"}}
    listed = [{"name": f"case {n}", "input": input, **case} for n, case in enumerate(cases)]
    files = {"own.py": CODE, "flows_test.yaml": json.dumps({"flow": "f", "cases": listed, **keys})}
    write_service(folder, "# service:\n" + json.dumps(service), **files)
    return command("test", folder, *options)


@pytest.mark.parametrize("kind", BLOCKS)
def test_a_case_that_would_leave_the_machine_fails_and_names_the_block(tmp_path, server, kind):
    retried = {"type": "retry", "process": [{**BLOCKS[kind], "name": "call"}]}
    handled = {
        "type": "handle-errors",
        "process": [retried],
        "error": [{"type": "set-payload", "value": "1"}],
    }
    done = run_suite(tmp_path, server, [handled])
    assert f'.retry[process].call" would reach {OUTSIDE}' in done.stdout, done
    assert (done.returncode, server.requests) == (1, [])


def test_a_fork_and_an_expected_error_hide_nothing(tmp_path, server):
    fork = {"type": "fork", "branches": [[{**REST, "connector": "near"}], [REST]]}
    done = run_suite(tmp_path, server, [fork], cases=[{"expect": {"error": OUTSIDE}}])
    assert (done.returncode, f'"f.fork[1].rest" would reach {OUTSIDE}' in done.stdout) == (1, True), done


def test_loopback_a_mock_and_an_allowed_network_pass(tmp_path, server):
    run_suite(tmp_path, server, [{**REST, "connector": "near"}]).ok()
    run_suite(tmp_path, server, [REST], mocks={"f.rest": {"default": {"body": 1}}}).ok()
    assert len(server.requests) == 1
    run_suite(tmp_path, server, [REST, BLOCKS["thread"]], network=True).ok()
    assert len(server.requests) == 2


def test_cases_side_by_side_each_have_their_own_rule(tmp_path, server):
    cases = [{"network": False}, {}] * 3
    done = run_suite(tmp_path, server, [REST], "--parallel", "4", cases=cases, network=True)
    assert ("3 passed, 3 failed" in done.stdout, len(server.requests)) == (True, 3), done
