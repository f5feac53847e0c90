"""What data can and cannot do to a computed request."""

import pytest

from tests.support.web import OK, rest


def dynamic(**settings):
    return rest("rest-dynamic", **{"method": '"get"', "path": "body", **settings})


@pytest.mark.parametrize(
    ("path", "given", "target"),
    [
        ("body", "/a b/ö%2F%zz?page=2#x", "/v1/a%20b/%C3%B6%2F%25zz?page=2%23x"),
        ('"/u/" + body', "1?admin=1 HTTP/1.1\r\nX: y", "/v1/u/1%3Fadmin=1%20HTTP/1.1%0D%0AX:%20y"),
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
