import base64
import contextlib
import gzip
import json
import socket
import threading
import time
from email.utils import formatdate

import pytest

from flowless.runtime.cel.multipart import decode_parts
from flowless.runtime.http import connections
from tests.support.aws_stub import HANG_UP, STALL, loopback_certificate
from tests.support.environment import refusing_url
from tests.support.flows import problems_of
from tests.support.web import OK, Api, client, http_flow, rest, write_flows

BEARER = {"type": "bearer", "token": "s3cret-token"}


def test_a_request_has_all_its_parts(server, calling):
    stub = server((201, {"Link": "<next>"}, '{"id": 9007199254740993}'))
    block = rest(
        method="post",
        path="/a b/%2F?fixed=1",
        query={"q": "body.text", "n": "[1]"},
        headers={"X-Own": '"ö"', "X-N": "5", "Content-Length": '"1"'},
        body="body",
        headersVar="got",
    )
    call = calling(f"{stub.url}/v1/?key=k", block, headers={"x-own": "default", "X-Base": "b"}, auth=BEARER)
    answer = call({"text": "a&b=c #\r\n"})
    [request] = stub.requests
    assert (request.method, request.path) == (
        "POST",
        "/v1/a%20b/%2F?key=k&fixed=1&n=1&q=a%26b%3Dc%20%23%0D%0A",
    )
    assert json.loads(request.body) == {"text": "a&b=c #\r\n"}
    expected = {"x-own": "ö", "x-n": "5", "x-base": "b", "authorization": "Bearer s3cret-token"}
    assert expected.items() | {("content-type", "application/json")} <= request.headers.items()
    assert answer["body"] == {"id": 9007199254740993}
    assert (answer["vars"]["statusCode"], answer["vars"]["got"]["link"]) == (201, "<next>")


def test_a_string_is_sent_as_it_is_and_no_body_setting_sends_none(server, calling):
    stub = server(OK)
    calling(stub.url, rest(method="PUT", body='"a=1"'))()
    calling(stub.url, rest(method="POST"))({"kept": "back"})
    assert [(r.body, r.headers.get("content-type")) for r in stub.requests] == [
        (b"a=1", "application/json"),
        (b"", None),
    ]


@pytest.mark.parametrize(
    ("headers", "sent", "body"),
    [
        ({}, " \n", None),
        ({"Content-Type": "text/plain"}, "[1]", [1]),
        ({"Content-Type": "text/csv"}, "a,ö", {"contentType": "text/csv", "rawData": "a,ö"}),
        (
            {"Content-Type": "a/b; charset=ISO-8859-1"},
            b"\xf6",
            {"contentType": "a/b; charset=ISO-8859-1", "rawData": "ö", "encoding": "iso-8859-1"},
        ),
        ({"Content-Type": "text/plain"}, "12345e67", {"contentType": "text/plain", "rawData": "12345e67"}),
        ({}, "007", {"contentType": "", "rawData": "007"}),
        ({"Content-Type": "text/plain"}, "[ok] 1", {"contentType": "text/plain", "rawData": "[ok] 1"}),
        ({"Content-Type": "Application/Problem+JSON; charset=utf8mb4"}, '"ö"', "ö"),
        ({"Content-Type": "application/json"}, "[1]".encode("utf-16"), [1]),
        ({"Content-Type": "application/json"}, "", None),
        ({"Content-Type": "application/x-ndjson"}, '{"a": 1}\r\n\n"\u2028"\n', [{"a": 1}, "\u2028"]),
        ({"Content-Type": "application/jsonl"}, '{"a": 1}', [{"a": 1}]),
        ({"Content-Type": "application/x-ndjson"}, "", []),
        ({"Content-Type": "a/b"}, b"\xff", {"contentType": "a/b", "rawData": "/w==", "encoding": "base64"}),
        (
            {"Content-Encoding": "gzip"},
            gzip.compress(b"[1,", mtime=0) + gzip.compress(b"2]", mtime=0),
            [1, 2],
        ),
    ],
)
def test_the_response_becomes_the_body(server, calling, headers, sent, body):
    assert calling(server((200, headers, sent)).url)()["body"] == body


@pytest.mark.parametrize("label", ["application/json", "application/x-ndjson"])
def test_json_that_is_cut_short_anywhere_is_an_intermittent_error(server, calling, label):
    whole = r'{"rows": [true, null, -1.5e+3, "ö\u00e9\"", {}], "next": false}'.encode()
    stub = server(*[(200, {"Content-Type": label}, whole[:size]) for size in range(1, len(whole) + 1)])
    # A cache that kept a bad answer would give it to every later call.
    call = calling(stub.url, cache={"enabled": True})
    assert [call()["error"]["kind"] for _ in whole[1:]] == ["intermittent"] * (len(whole) - 1)
    assert "error" not in call()


@pytest.mark.parametrize(
    ("label", "sent", "reason"),
    [
        (
            "application/json",
            "<html>Sign in</html>",
            "labelled JSON, but is not JSON: Expecting value: line 1",
        ),
        ("application/json", b'["\xe9"]', "labelled JSON, but is not UTF-8"),
        ("application/x-ndjson", "1\n{\n3", "labelled JSON lines, but line 2 is not JSON"),
    ],
)
def test_a_false_label_of_json_fails_a_success_but_not_a_failure(server, calling, label, sent, reason):
    stub = server((200, {"Content-Type": label}, sent), (502, {"Content-Type": label}, sent))
    call = calling(stub.url, rest(failOnError=False))
    error = call()["error"]
    assert (reason in error["message"], error["kind"]) == (True, "logical")
    assert call()["body"]["contentType"] == label


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.0 200 OK\r\n\r\n[1]",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[1\r\n1\r\n]\r\n0\r\n\r\n",
        b"HTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n[1]",
    ],
)
def test_each_framing_is_read(server, calling, answer):
    assert calling(server(answer).url)()["body"] == [1]


def test_bytes_are_passed_on(server, tmp_path):
    stub = server(lambda request: (200, {"Content-Type": request.headers["content-type"]}, request.body))
    api = Api(
        tmp_path, http_flow(rest(method="PUT", body="body"), binaryBody=True), connectors=client(stub.url)
    )
    response = api("POST", "/f", bytes(range(256)), {"Content-Type": "image/png"})
    assert (response.body, response.header("content-type")) == (bytes(range(256)), "image/png")


def test_a_multipart_body(server, calling):
    stub = server(OK)
    parts = (
        'multipart().addPart("a", "1").addPart("f", {"filename": "f", "data": "/w==", "encoding": "base64"})'
    )
    calling(stub.url, rest(method="POST", body=parts, bodyType="multipart"))()
    sent = decode_parts(stub.requests[0].body, stub.requests[0].headers["content-type"])
    assert (sent["a"]["data"], sent["f"]["size"]) == ("1", 1)


@pytest.mark.parametrize(
    ("status", "kind"), [(400, "logical"), (404, "logical"), (408, "intermittent"), (503, "intermittent")]
)
def test_a_bad_status_fails_after_the_variable_is_set(server, calling, status, kind):
    stub = server((status, {}, "x" * 300))
    answer = calling(stub.url)()
    assert answer["error"]["message"] == f'block "rest": rest request to /x returned {status}: {"x" * 200}'
    assert (answer["error"]["kind"], answer["error"]["status"], answer["vars"]["statusCode"]) == (
        kind,
        status,
        status,
    )
    assert calling(stub.url, rest(failOnError=False, statusVar="s"))()["vars"]["s"] == status
    assert len(stub.requests) == 2


@pytest.mark.parametrize(
    ("answer", "cause", "kind"),
    [
        (STALL, "timed out after 0.3s", "intermittent"),
        (HANG_UP, "closed connection", "intermittent"),
        (b"junk\r\n", "not valid HTTP", "intermittent"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[1]", "before the response was whole", "intermittent"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n1\r\n", "was whole", "intermittent"),
        (
            (200, {"Content-Encoding": "gzip"}, gzip.compress(b"[1]", mtime=0)[:-4]),
            "cut short",
            "intermittent",
        ),
        ((200, {}, "1" * 1001), "maxResponseBytes, 1,000", "logical"),
        (b"HTTP/1.0 200 OK\r\n\r\n" + b"1" * 1001, "maxResponseBytes", "logical"),
        (
            (200, {"Content-Encoding": "gzip"}, gzip.compress(b"1" * 500_000, mtime=0)),
            "maxResponseBytes",
            "logical",
        ),
        ((302, {"Location": "/x"}, ""), "more than 10 times", "logical"),
        ((302, {"Location": "file:///x"}, ""), "redirected to no http", "logical"),
    ],
)
def test_faults_name_their_cause(server, calling, answer, cause, kind):
    timeout = "300ms" if answer == STALL else "20s"
    error = calling(server(answer).url, timeout=timeout, maxResponseBytes=1000)()["error"]
    assert cause in error["message"] and error["kind"] == kind


def test_a_refused_connection_does_not_show_the_url(calling):
    error = calling(f"{refusing_url()}/hook/s3cret")()["error"]
    assert (error["message"], error["kind"]) == (
        'block "rest": rest request to /x failed: Connection refused (connector "api")',
        "intermittent",
    )


def test_a_server_that_drips_still_times_out(calling):
    def drip():
        with contextlib.suppress(OSError), listener.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            for _ in range(1000):
                peer.sendall(b"x")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        error = calling(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout="200ms")()["error"]
    assert "timed out" in error["message"]


def test_a_wait_shrinks_to_the_time_that_the_flow_has(server, tmp_path):
    api = Api(tmp_path, http_flow(rest(), timeout="100ms"), connectors=client(server(STALL).url))
    assert api().status == 504


def test_a_failed_branch_ends_the_wait_of_another(server, tmp_path):
    fork = {"type": "fork", "branches": [[rest(path="/slow")], [rest(path="/bad")]]}
    stub = server(lambda request: STALL if request.path == "/slow" else (400, {}, ""))
    assert Api(tmp_path, http_flow(fork, timeout="10s"), connectors=client(stub.url))().status == 500


def test_connections_are_kept_and_replaced_when_closed_or_old(server, calling, monkeypatch):
    stub = server(OK)
    call = calling(stub.url, rest(method="POST"))
    answers = [call(), call()]
    stub.drop_connections()
    answers.append(call())
    monkeypatch.setattr(connections, "MAX_IDLE_SECONDS", 0)
    answers.append(call())
    assert [answer["body"] for answer in answers] == [{"ok": True}] * 4
    assert [request.connection for request in stub.requests] == [0, 0, 1, 2]


@pytest.mark.parametrize(("method", "requests"), [("GET", 3), ("POST", 2)])
def test_only_an_idempotent_request_is_repeated_when_a_kept_connection_breaks(
    server, calling, method, requests
):
    stub = server(OK, HANG_UP, OK)
    call = calling(stub.url, rest(method=method))
    call()
    assert ("error" in call(), len(stub.requests)) == (method == "POST", requests)


def test_certificates_are_checked(server, calling, tmp_path, monkeypatch):
    certificate = loopback_certificate(tmp_path)
    stub = server(OK, certificate=certificate)
    assert "certificate is not trusted" in calling(stub.url)()["error"]["message"]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    call = calling(stub.url)
    assert call()["body"] == call()["body"] == {"ok": True}
    assert stub.requests[0].connection == stub.requests[1].connection


def test_a_redirect_does_not_take_a_body_out_of_tls(server, calling, tmp_path, monkeypatch):
    certificate, plain = loopback_certificate(tmp_path), server(OK)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    secure = server((308, {"Location": plain.url}, ""), certificate=certificate)
    error = calling(secure.url, rest(method="POST", body="1"))()["error"]["message"]
    assert error.endswith('redirected to http://, which would expose its body (connector "api")')
    assert not plain.requests


def test_credentials_follow_a_redirect_only_within_their_origin(server, calling):
    other = server(lambda request: (302, {"Location": f"{home.url}/back"}, ""))
    home = server((307, {"Location": "moved"}, ""), (303, {"Location": f"{other.url}/away"}, ""), OK)
    block = rest(method="POST", path="/a/x", body="1", headers={"X-Own": '"k"'})
    assert calling(home.url, block, auth=BEARER, headers={"X-Api": "k"})()["body"] == {"ok": True}
    seen = [
        (r.method, r.path, r.body, len({"authorization", "x-own", "x-api"} & set(r.headers)))
        for r in [*home.requests, *other.requests]
    ]
    assert seen == [
        ("POST", "/a/x", b"1", 3),
        ("POST", "/a/moved", b"1", 3),
        ("GET", "/back", b"", 0),
        ("GET", "/away", b"", 0),
    ]


@pytest.mark.parametrize(
    ("method", "status", "location", "then"),
    [
        ("POST", 301, "/new", "POST"),
        ("POST", 302, "/x/?a=1", "POST"),
        ("POST", 302, "OTHER/x?a=1", "POST"),
        ("PUT", 302, "/new", "PUT"),
        ("DELETE", 301, "/new", "DELETE"),
        ("POST", 302, "/result", "GET"),
        ("POST", 302, "/x?a=1", "GET"),
        ("POST", 302, "/x/?done=1", "GET"),
        ("PUT", 303, "/x/?a=1", "GET"),
    ],
)
def test_a_write_that_has_only_moved_is_still_made(server, calling, method, status, location, then):
    other = server(OK)
    home = server((status, {"Location": location.replace("OTHER", other.url)}, ""), OK)
    assert calling(home.url, rest(method=method, path="/x?a=1", body="1"))()["body"] == {"ok": True}
    _, second = [*home.requests, *other.requests]
    assert (second.method, second.body) == (then, b"" if then == "GET" else b"1")


@pytest.mark.parametrize("auth", [BEARER, {"type": "basic", "username": "u", "password": "s3cret-ö"}])
def test_credentials_that_a_server_quotes_stay_out_of_errors(server, calling, auth):
    stub = server(
        lambda r: (
            403,
            {},
            f"{r.headers['authorization'].split()[1]} {r.headers['x-api-key']} s3cret-ö"[
                : 99 if auth != BEARER else -9
            ],
        )
    )
    message = calling(stub.url, auth=auth, headers={"X-Api-Key": "k3y"})()["error"]["message"]
    assert set(message.partition("403: ")[2]) == {"*", " "}


def test_basic_auth(server, calling):
    stub = server(OK)
    calling(stub.url, auth={"type": "basic", "username": "u", "password": "p:ö"})()
    calling(stub.url.replace("//", "//u:p%3A%C3%B6@"))()
    assert {r.headers["authorization"] for r in stub.requests} == {
        f"Basic {base64.b64encode('u:p:ö'.encode()).decode()}"
    }


@pytest.mark.parametrize(
    ("header", "retry", "waited"),
    [("7", {}, 14), ("", {}, 1.5), ("soon", {}, 1.5), ("120", {"maxBackoff": "1s"}, 2)],
)
def test_429_is_retried(server, calling, header, retry, waited):
    busy = (429, {"Retry-After": header}, "")
    call = calling(server(busy, busy, OK).url, retry=retry)
    assert call()["body"] == {"ok": True}
    assert call.clock.skipped == pytest.approx(waited, abs=0.5)


def test_429_is_given_up_after_the_attempts(server, calling):
    stub = server((429, {"Retry-After": "0"}, ""))
    assert calling(stub.url, retry={"maxAttempts": 4})()["error"]["status"] == 429
    assert len(stub.requests) == 4


@pytest.mark.parametrize("seconds", [120, 30])
@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_that_is_too_long_is_left_to_the_caller(server, calling, seconds, as_date):
    header = formatdate(time.time() + seconds + 1, usegmt=True) if as_date else seconds
    stub = server((429, {"Retry-After": header}, ""))
    error = calling(stub.url)()["error"]
    assert (error["kind"], len(stub.requests)) == ("intermittent", 1)
    assert error["retryAfter"] == pytest.approx(seconds, abs=5)


def test_the_cache_is_by_url_and_headers_and_expires(server, calling):
    stub = server(
        (500, {}, ""), lambda request: (200, {"Content-Type": "text/json"}, str(len(stub.requests)))
    )
    block = rest(query={"q": "body[0]"}, headers={"X-User": "body[1]"})
    call = calling(stub.url, block, cache={"enabled": True, "maxEntries": 2})
    keys = ["1a", "1a", "1a", "1b", "1a", "2a", "1a", "1b"]
    assert [call(list(key)).get("body") for key in keys] == [None, 2, 2, 3, 2, 4, 2, 5]
    call.clock.advance(61)
    assert call(list("1b"))["body"] == 6


@pytest.mark.parametrize(
    ("block", "settings", "reason"),
    [
        (rest(), {"baseURL": "example.com"}, '"baseURL" must be an absolute'),
        (rest(), {"timeout": "1m"}, 'cannot fit in flow "f"'),
        (rest(), {"auth": {"type": "bearer"}}, 'needs "token"'),
        (rest(), {"headers": {"A b": "c"}}, "name of a header"),
        (rest(method="FETCH"), {}, '"method" must be'),
        (rest(path="http://127.0.0.1:1/a"), {}, "whole URL"),
    ],
)
def test_mistakes_are_found_before_a_run(tmp_path, block, settings, reason):
    [problem] = problems_of(
        write_flows(tmp_path, http_flow(block), connectors=client(refusing_url(), **settings))
    )
    assert reason in problem


def test_a_retry_block_turns_the_clients_own_retry_off(server, tmp_path):
    stub = server((429, {"Retry-After": "0"}, ""))
    flows = [
        http_flow({"type": "retry", "maxAttempts": 2, "process": [block]}, name=name, path=f"/{name}")
        for name, block in (("a", rest()), ("b", {"type": "flow-ref", "flow": "inner"}))
    ]
    api = Api(tmp_path, *flows, {"name": "inner", "process": [rest()]}, connectors=client(stub.url))
    assert [api("GET", "/a").status, api("GET", "/b").status, len(stub.requests)] == [500, 500, 4]
