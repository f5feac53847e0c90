"""What data can and cannot do to a computed request."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.support.texts import texts
from tests.support.web import OK, Api, client, http_flow, rest, variable


def dynamic(**settings):
    return rest("rest-dynamic", **{"method": '"get"', "path": "body", **settings})


@pytest.mark.parametrize(
    ("path", "given", "target"),
    [
        ("body", "/a b/ö%2F%zz?page=2#x", "/v1/a%20b/%C3%B6%2F%25zz?page=2%23x"),
        ('"/u/" + body', "1?admin=1 HTTP/1.1\r\nX: y", "/v1/u/1%3Fadmin%3D1%20HTTP%2F1.1%0D%0AX:%20y"),
        ('"/u/" + raw(body) + "?a=" + urlEncode(body)', "a/b%20", "/v1/u/a/b%20?a=a%2Fb%2520"),
        ('"/u?" + toFormData(body)', {"a": "&", "b": 1}, "/v1/u?a=%26&b=1"),
        ('body.?next.orValue("/u/" + body.id)', {"next": "/a/b?c=d"}, "/v1/a/b?c=d"),
        ("body.a + body.b", {"a": ["x/"], "b": ["y"]}, "/v1/x%2F/y"),
        ("body.a + body.b", {"a": "x", "b": "/y?z"}, "/v1/x%2Fy%3Fz"),
        ('body.join("/")', ["a/b?c"], "/v1/a%2Fb%3Fc"),
        ('"/u?id=" + body', "1", "/v1/u?id=1"),
        ('["u", body, 5]', "a/b?c%20", "/v1/u/a%2Fb%3Fc%2520/5"),
        ("body", "@evil", "/v1/@evil"),
    ],
)
def test_a_computed_path_stays_a_path(server, calling, path, given, target):
    stub = server(OK)
    calling(f"{stub.url}/v1", dynamic(path=path))(given)
    assert [request.path for request in stub.requests] == [target]


@pytest.mark.parametrize(
    ("settings", "given", "reason"),
    [
        *(({}, path, "absolute URL") for path in ("http://127.0.0.1:1/", "//127.0.0.1:1/")),
        *(
            ({}, path, '".." segment')
            for path in ("/a/../b", "..", "/%2e%2E/b", "/a\\..\\b", "/..;/b", ["a", ".."])
        ),
        ({}, 5, "must be text"),
        *(({"path": '"/users/" + body + "/orders"'}, id, "segment from data") for id in ("", ".", "..")),
        ({"path": '"/users/" + body'}, 5, "no such overload: string + "),
        ({}, ["a", "."], "or a dot"),
        ({}, ["a", ""], "not empty"),
        ({"pathPrefix": "/public"}, "/publicity", "pathPrefix"),
        ({"method": '"GET /x"'}, "/", "not one of"),
        ({"allowMethods": ["post"]}, "/", "not one of POST"),
        ({"headers": '{"AUTHORIZATION": "x"}'}, "/", "Authorization may only"),
        ({"headers": '{"X": "a\\r\\nY: b"}'}, "/", "line break"),
        ({"headers": '{"X: a": "b"}'}, "/", "name of a header"),
        ({"query": "[1]"}, "/", "must give a map"),
    ],
)
def test_rest_dynamic_refuses(server, calling, settings, given, reason):
    stub = server(OK)
    assert reason in calling(stub.url, dynamic(**settings))(given)["error"]["message"]
    assert not stub.requests


def test_rest_dynamic_takes_maps(server, calling):
    stub = server(OK)
    block = dynamic(
        query='{"b": 1, "a&": "="}', headers='{"X-N": 2}', pathPrefix="/public/", allowMethods=["GET"]
    )
    calling(stub.url, block)("/public/a")
    assert (stub.requests[0].path, stub.requests[0].headers["x-n"]) == ("/public/a?a%26=%3D&b=1", "2")


ENV = {"BASE": "/u", "N": "5", "PATTERN": "/u/{a}/o?q={b}&n={n}"}


def parsed(request):
    url = urlsplit(request.path)
    return [unquote(segment) for segment in url.path.split("/")[1:]], parse_qsl(url.query, True, True)


@pytest.mark.parametrize(
    "settings",
    [
        {"path": '"/u/" + body + "/o?q=" + body + "&n=5"'},
        {"path": '"/u/%s/o?q=%s&n=%d".format([body, body, 5])'},
        {"path": '("/u/%s" + "/o?q=%s&n=5").format([body].map(x, x) + [body])'},
        {"path": '["", "u", body, "o"].join("/") + "?" + ["q=" + body, "n=5"].join("&")'},
        {"path": '"/u/{id}/o?q={id}&n=5".replace("{id}", body)'},
        {
            "path": 'cel.bind(p, "/u/" + body, (" " + p + "/o").trim() + (body == "" ? "" : "?q=" + body) + "&n=5")'
        },
        {"path": '"/u/" + string(body) + "/o" + optional.of(body).optMap(q, "?q=" + q).orValue("") + "&n=5"'},
        {"path": '"${BASE}/" + urlEncode(body) + "/o?q=" + urlEncode(body) + "&n=5"'},
        {"path": 'env.PATTERN.replace("{a}", body).replace("{b}", body).replace("{n}", "5")'},
        {"path": '"/u/%s/o?q=%s&n=%d".format([body, body, ${N}])'},
        {"path": '["u", body, "o"]', "query": '{"q": body, "n": 5, "none": null}'},
    ],
    ids=str,
)
def test_any_text_stays_one_segment_and_one_query_value(server, tmp_path, settings):
    stub = server(OK)
    env = [{"name": name, "default": value} for name, value in ENV.items()]
    api = Api(tmp_path, http_flow(dynamic(**settings)), connectors=client(stub.url), env=env)
    for text in texts("url", 60):
        if text != "." and ".." not in text:
            assert api("POST", "/f", text).status == 200, text
            segments, query = parsed(stub.requests[-1])
            assert (segments, sorted(query)) == (["u", text, "o"], [("n", "5"), ("q", text)])


@pytest.mark.parametrize(
    "block",
    [
        rest(query={"q": "body", "none": "null"}, headers={"X-Value": '"(" + body + ")"', "X-None": "null"}),
        dynamic(path='""', query='{"q": body}', headers='{"X-Value": "(" + body + ")", "X-None": null}'),
    ],
)
def test_any_text_stays_one_header_or_is_refused(server, calling, block):
    stub = server(OK)
    call = calling(stub.url, block)
    for text in texts("header", 80):
        sent, answer = len(stub.requests), call(text)
        if re.search("[\r\n\x7f]", text):
            assert ("line break or a control" in answer["error"]["message"], len(stub.requests)) == (
                True,
                sent,
            )
        else:
            request = stub.requests[sent]
            own = {name: value for name, value in request.headers.items() if name.startswith("x-")}
            assert (own, parsed(request)[1]) == ({"x-value": f"({text})"}, [("q", text)])


def test_no_text_adds_a_header_to_an_answer(tmp_path):
    api = Api(tmp_path, http_flow(variable("X-Value", '"(" + body + ")"'), responseHeaders=["X-Value"]))
    for text in texts("answer", 80):
        expected = re.sub("[\t\r\n\x7f]", " ", f"({text})")
        response = api("POST", "/f", text)
        assert (response.header("x-value"), response.header("x-evil")) == (expected, None)
