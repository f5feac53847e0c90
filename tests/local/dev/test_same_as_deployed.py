"""One table of requests, sent to `flowless dev` and to the deployed stack."""

import http.client
import json
from contextlib import closing

import pytest

from tests.support.cli import cli
from tests.support.dev_server import DevServer
from tests.support.flows import write_service

FLOWS = """
    service: {name: same-answers}
    aws: {events: {level: "off"}}
    flows:
      - name: town
        source:
          type: http
          settings:
            path: /towns/{name}
            methods: [GET, POST]
            headers: [X-Tenant]
            cookiesVar: cookies
            responseHeaders: [Set-Cookie]
        process:
          - type: if
            condition: has(vars.query.login)
            then: [{type: set-variable, settings: {name: Set-Cookie, value: '["a=1; Path=/", "b=2"]'}}]
          - type: set-payload
            settings:
              value: >-
                {"name": vars.name, "query": vars.queryValues, "tenant": vars["X-Tenant"],
                 "cookies": vars.cookies, "body": body}
      - name: file
        source: {type: http, settings: {path: "/files/{key...}", methods: [PUT], binaryBody: true}}
        process: [{type: set-variable, settings: {name: httpStatus, value: "201"}}]
"""
JSON = [("Content-Type", "application/json")]
BYTES = bytes(range(256))
NOT_FOUND = {"message": "Not Found"}


def town(**seen):
    return {"name": "a", "query": {}, "tenant": "", "cookies": {}, "body": None, **seen}


# The request, then the status and the body that AWS would give. None stands for any body.
TABLE = {
    "header in capitals": (("GET", "/towns/a", [("X-TENANT", "Acme")]), 200, town(tenant="Acme")),
    "header in lower case": (("GET", "/towns/a", [("x-tenant", "Acme")]), 200, town(tenant="Acme")),
    "repeated header": (("GET", "/towns/a", [("X-Tenant", "a"), ("x-tenant", "b")]), 200, town(tenant="a,b")),
    "path in capitals": (("GET", "/Towns/a"), 404, NOT_FOUND),
    "repeated query keys": (
        ("GET", "/towns/a?t=1&t=2,3&T=4"),
        200,
        town(query={"t": ["1", "2,3"], "T": ["4"]}),
    ),
    "encoded query": (("GET", "/towns/a?q=a+b%26%C3%A9&e="), 200, town(query={"q": ["a b&é"], "e": [""]})),
    "encoded path": (("GET", "/towns/San%20Remo"), 200, town(name="San Remo")),
    "non-ASCII path": (("GET", "/towns/%E6%9D%B1%E4%BA%AC"), 200, town(name="東京")),
    "path encoded twice": (("GET", "/towns/a%2520b"), 200, town(name="a%20b")),
    "encoded slash": (("GET", "/towns/a%2Fb"), 404, NOT_FOUND),
    "trailing slash": (("GET", "/towns/a/"), 404, NOT_FOUND),
    "cookies": (("GET", "/towns/a", [("Cookie", "s=1; t=x=y")]), 200, town(cookies={"s": "1", "t": "x=y"})),
    "set cookies": (("GET", "/towns/a?login=1"), 200, town(query={"login": ["1"]})),
    "non-ASCII body": (("POST", "/towns/a", JSON, '["Zoë 🙂"]'.encode()), 200, town(body=["Zoë 🙂"])),
    "untyped body": (("POST", "/towns/a", [], '["é"]'.encode()), 200, town(body=["é"])),
    "large integer": (("POST", "/towns/a", JSON, b"%d" % 2**70), 200, town(body=2**70)),
    "binary body": (("PUT", "/files/a/b", [("Content-Type", "image/png")], BYTES), 201, BYTES),
    "binary for JSON": (("POST", "/towns/a", [("Content-Type", "image/png")], BYTES), 400, None),
    "bad JSON": (("POST", "/towns/a", JSON, b'{"a":'), 400, None),
    "HEAD": (("HEAD", "/towns/a"), 200, b""),
    "wrong method": (("DELETE", "/towns/a"), 405, None),
    "no route": (("GET", "/nowhere"), 404, NOT_FOUND),
}
# Where the emulator departs from API Gateway: it joins with ", ", and leaves %25 encoded.
EMULATED = {"repeated header": town(tenant="a, b"), "path encoded twice": town(name="a%2520b")}


def ask(port, host, method, target, headers=(), body=b""):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.putrequest(method, target, skip_host=True)
        for name, value in [("Host", host), ("Content-Length", len(body)), *headers]:
            connection.putheader(name, value)
        connection.endheaders(body)
        response = connection.getresponse()
        content = response.read()
    is_json = content and response.headers.get_content_type() == "application/json"
    return {
        "status": response.status,
        "body": json.loads(content) if is_json else content,
        **{name: response.headers.get_all(name) for name in ("content-type", "set-cookie", "allow")},
    }


@pytest.fixture(scope="module")
def servers(tmp_path_factory, ministack):
    folder = write_service(tmp_path_factory.mktemp("same"), FLOWS)
    api = cli("deploy", folder, "--yes", "--json", env=ministack.env()).ok().json()["apiId"]
    with DevServer(folder) as dev:
        yield (dev.port, "localhost"), (ministack.port, f"{api}.execute-api.localhost")


@pytest.mark.parametrize("name", TABLE)
def test_dev_answers_as_the_deployed_stack_does(servers, name):
    request, status, body = TABLE[name]
    local, deployed = (ask(*server, *request) for server in servers)
    assert local["status"] == status
    assert body is None or local["body"] == body
    assert local["set-cookie"] == (["a=1; Path=/", "b=2"] if name == "set cookies" else None)
    assert deployed == {**local, "body": EMULATED.get(name, local["body"])}
