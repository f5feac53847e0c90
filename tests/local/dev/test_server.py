import http.client
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.dev_server import DevServer
from tests.support.flows import write_service
from tests.support.process_events import check_events
from tests.support.waiting import eventually

FLOWS = """
    env: [{name: UPSTREAM}]
    connectors: [{name: api, type: http-client, settings: {baseURL: "${UPSTREAM}"}}]
    flows:
      - name: echo
        source: {type: http, settings: {path: "/echo/{word}"}}
        process:
          - {type: log, settings: {message: vars.word}}
          - {type: set-payload, settings: {value: '[vars.word, body]'}}
      - name: slow
        source: {type: http, settings: {path: /slow}}
        process: [{type: rest, settings: {connector: api}}]
      - name: ask
        source: {type: http, settings: {path: /ask}}
        process: [{type: queue-dispatch, settings: {subject: '"doubling"', awaitReply: true}}]
      - name: double
        source: {type: queue, settings: {subject: doubling}}
        process: [{type: set-payload, settings: {value: body * 2}}]
      - name: tick
        source: {type: cron, settings: {schedule: "* * * * * *"}}
        process: [{type: set-payload, settings: {value: "1"}}]
      - name: rare
        source: {type: cron, settings: {schedule: "@every 24h"}}
        process: [{type: set-payload, settings: {value: "1"}}]
      - name: careless
        source: {type: http, settings: {path: /careless, headers: [Authorization]}}
        process: [{type: fail, settings: {message: '"refused " + vars.Authorization'}}]
        error: [{type: set-payload, settings: {value: "1"}}]
      - name: long-loop
        source: {type: http, settings: {path: /loop}}
        process:
          - type: foreach
            items: body
            body:
              - {type: foreach, items: body, body: [{type: set-variable, settings: {name: a, value: "1"}}]}
"""


def answering(name, path="/", methods="[]"):
    return f"""
        service: {{name: {name}}}
        flows:
          - name: hello
            source: {{type: http, settings: {{path: "{path}", methods: {methods}}}}}
            process: [{{type: set-payload, settings: {{value: '"{name}"'}}}}]
    """


class Upstream(Stub):
    """Holds every request until it is released."""

    def __init__(self):
        self.arrived = []
        self.released = threading.Event()
        super().__init__(self.hold)

    def hold(self, request):
        self.arrived.append(request)
        self.released.wait(20)
        return 200, {}, "[]"


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as stub:
        yield stub


@pytest.fixture(scope="module")
def dev(tmp_path_factory, upstream):
    folder = write_service(tmp_path_factory.mktemp("dev"), FLOWS, **{".env": f"UPSTREAM={upstream.url}"})
    with DevServer(folder) as server:
        yield server


def runs_of(dev, flow):
    return [run for run in dev.updates()["runs"] if run["events"][0]["detail"]["flow"] == flow]


def test_slow_flows_hold_up_no_other_request(dev, upstream):
    with ThreadPoolExecutor(20) as pool:
        slow = [pool.submit(dev.http, "GET", "/slow") for _ in range(20)]
        try:
            eventually(lambda: len(upstream.arrived) == 20, 15)
            assert dev.http("GET", "/echo/quick").json() == ["quick", None]
            assert [run["events"][-1]["kind"] for run in runs_of(dev, "slow")] == ["node.enter"] * 20
            assert not any(future.done() for future in slow)
        finally:
            upstream.released.set()
    assert [future.result().status for future in slow] == [200] * 20


def test_flows_that_await_replies_each_get_their_own(dev):
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda number: dev.http("POST", "/ask", number).json(), range(1, 7))
    assert list(answers) == [2, 4, 6, 8, 10, 12]


def test_schedules_fire_by_themselves(dev):
    eventually(lambda: dev.log.count("tick completed") >= 2, 10)


def test_a_chunked_body_arrives_whole_and_an_oversized_one_is_refused(dev):
    with socket.create_connection(("127.0.0.1", dev.port)) as client:
        head = b"POST /echo/a HTTP/1.1\r\nhost: x\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n"
        client.sendall(head + b"2\r\n[1\r\n3\r\n,2]\r\n0\r\n\r\n")
        assert client.makefile("rb").read().endswith(b'["a",[1,2]]')
    assert dev.http("POST", "/echo/a", b" " * (11 << 20)).status == 413


def test_an_offer_to_upgrade_to_http_2_loses_no_body(dev):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    with closing(http.client.HTTPConnection("127.0.0.1", dev.port)) as connection:
        for number in range(3):
            connection.request("POST", "/echo/a", f"[{number}]", offer)
            assert json.load(connection.getresponse()) == ["a", [number]]


def test_the_terminal_shows_requests_and_logs_as_plain_lines(dev):
    dev.http("GET", "/echo/%1B%5B2J%0Aforged?token=hunter2")
    eventually(lambda: "GET /echo/%1B%5B2J%0Aforged 200" in dev.log)
    assert "INFO echo: \\x1b[2J\\nforged" in dev.log
    assert "hunter2" not in dev.log
    dev.http("POST", "/echo/a", "{")
    eventually(lambda: " ms: the body is not JSON" in dev.log)


def test_only_the_latest_runs_of_each_flow_are_kept_and_all_are_counted(dev):
    def total():
        return dev.updates()["tallies"].get("flow:demo/echo", {}).get("runs", 0)

    dev.http("POST", "/loop", list(range(100)))
    before = total()
    for _ in range(3):
        for _ in range(60):
            dev.http("POST", "/echo/a", '"top-secret"')
        dev.updates()
    assert total() == before + 180
    assert len(runs_of(dev, "echo")) == 100
    [loop] = runs_of(dev, "long-loop")
    assert len(loop["events"]) < 1000

    later = dev.updates(dev.updates()["cursor"])["runs"]
    assert {run["events"][0]["detail"]["flow"] for run in later} <= {"tick"}
    check_events([event for run in [loop, *runs_of(dev, "echo")] for event in run["events"]], ["top-secret"])


def test_a_handled_error_is_shown_without_the_credential_in_it(dev):
    dev.http("GET", "/careless", headers={"Authorization": "Bearer open-sesame"})
    [run] = runs_of(dev, "careless")
    assert "refused" in run["causes"]["careless:process.0"]
    assert "open-sesame" not in json.dumps(run)


FOREIGN = [
    {"host": "evil.example"},
    {"host": "127.0.0.1.evil.example"},
    {"host": "demo.localhost"},
    {"origin": "http://evil.example"},
    {"origin": "null"},
    {"origin": "http://127.0.0.1:1"},
    {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"},
    {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
    {"x-forwarded-for": "192.0.2.1"},
]


@pytest.mark.parametrize("headers", FOREIGN, ids=json.dumps)
def test_the_inspector_refuses_other_hosts_and_origins(dev, headers):
    for path in ("/_flowless", "/_flowless/", "/%5Fflowless/api/updates", "/_flowless/inspector.js"):
        assert dev.http("GET", path, headers=headers).status == 403
    press = {"service": "demo", "flow": "rare"}
    assert dev.http("POST", "/_flowless/api/fire", press, headers).status == 403
    assert dev.http("GET", "/echo/a", headers=headers).status == 200


def test_the_inspector_takes_its_own_page_and_links_to_it(dev):
    own = {"host": "localhost:9000", "origin": "http://localhost:9000", "sec-fetch-site": "same-origin"}
    assert dev.http("POST", "/_flowless/api/fire", {"service": "demo", "flow": "rare"}, own).status == 200
    page = dev.http(
        "GET", "/_flowless/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    )
    assert page.status == 200
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert dev.http("POST", "/_flowless/api/fire", "{}", {"content-type": "text/plain"}).status == 403
    assert dev.http("GET", "/_flowless/..%2Finspector.py").status == 404


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("invoke", {"flow": "ech"}, 'did you mean "echo"'),
        ("invoke", {"flow": "echo", "body": "{"}, "body is not valid JSON"),
        ("invoke", {"flow": "echo", "vars": "[]"}, "vars must be a JSON object"),
        ("invoke", {"flow": 1}, "object of strings"),
        ("fire", {"flow": "echo"}, "has no schedule"),
        ("enqueue", {"flow": "echo"}, "has no source that takes messages"),
        ("request", {"target": "echo"}, 'must start with "/"'),
        ("request", {"target": "/", "headers": "nonsense"}, '"name: value"'),
    ],
)
def test_a_mistake_in_a_form_is_named(dev, name, fields, message):
    answer = dev.control(name, service="demo", **fields)
    assert answer.status == 400
    assert message in answer.json()["message"]


def test_ticks_fired_in_one_second_are_different_events(dev):
    pids = {dev.control("fire", service="demo", flow="rare").json()["pid"] for _ in range(3)}
    assert (
        len({run["events"][0]["detail"]["eventID"] for run in runs_of(dev, "rare") if run["pid"] in pids})
        == 3
    )


def test_a_busy_port_is_named(dev, tmp_path):
    done = cli("dev", write_service(tmp_path, answering("a")), "--port", dev.port)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"error: port {dev.port} is in use")


def test_a_service_with_mistakes_does_not_start(tmp_path):
    done = cli("dev", write_service(tmp_path, answering("a", path="x")), "--port", 0)
    assert done.returncode == 1
    assert 'flows.yaml:4:43: "path" must start with "/"' in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_though_a_flow_hangs(tmp_path, number):
    with Upstream() as stub, ThreadPoolExecutor() as pool:
        write_service(tmp_path, FLOWS, **{".env": f"UPSTREAM={stub.url}"})
        with DevServer(tmp_path, log_as_json=True) as dev:
            dev.http("GET", "/echo/logged")
            hanging = pool.submit(dev.http, "GET", "/slow")
            eventually(lambda: stub.arrived)
            dev.process.send_signal(number)
            assert dev.process.wait(15) == 0
            stub.released.set()
            assert hanging.result().status == 503
            assert "Traceback" not in dev.log
            assert [json.loads(line)["message"] for line in dev.log.splitlines() if line[0] == "{"] == [
                "logged"
            ]


def test_services_share_the_port_and_each_has_a_host_name(tmp_path):
    first = write_service(tmp_path / "a", answering("first", "/x/{id}", "[GET]"))
    second = write_service(tmp_path / "b", answering("Second", "/x/1", "[GET, POST]"))
    with DevServer(first, "--with", second) as dev:
        assert 'flow "hello" of first also serves /x/1' in dev.log
        assert dev.http("GET", "/x/1").json() == "first"
        assert dev.http("POST", "/x/1").json() == "Second"
        assert dev.http("GET", "/x/1", headers={"host": f"second.localhost:{dev.port}"}).json() == "Second"
        assert dev.http("POST", "/x/1", headers={"host": "first.localhost"}).status == 405
        assert [dev.http("PUT", path).status for path in ("/x/2", "/y")] == [405, 404]
    twin = write_service(tmp_path / "c", answering("first"))
    assert 'service "first" is also at' in cli("dev", first, "--with", twin, "--port", 0).stderr
