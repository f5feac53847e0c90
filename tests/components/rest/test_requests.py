"""Path parameters, links, tokens, cookies and errors' bodies."""

import json
from urllib.parse import parse_qs, unquote

import pytest

import flowless
from tests.support.flows import problems_of
from tests.support.texts import texts
from tests.support.web import OK, Api, client, http_flow, payload, rest, variable, write_flows

JSON = {"Content-Type": "application/json"}


def test_a_path_parameter_stays_one_segment_or_one_query_value(server, calling):
    stub = server(OK)
    params = {"id": "body.text", "n": "7", "q": "body.text"}
    call = calling(stub.url, rest(path="/a b/{id}/v{n}?q={q}", pathParams=params))
    for text in texts(1, 150):
        if "error" in (answer := call({"text": text})):
            assert text in ("", ".") or ".." in unquote(unquote(text)), answer
            continue
        path, _, query = stub.requests[-1].path.partition("?")
        assert [unquote(each) for each in path.split("/")] == ["", "a b", text, "v7"]
        assert parse_qs(query) == {"q": [text]}
    assert len(stub.requests) > 100


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *(("/a/{x}", value) for value in (None, "", ".", "..", "../b", "%2e%2e", [1], {})),
        *(("/a/{x...}", value) for value in ("b/../..", "/b", "b//c", "/")),
        ("/a/.{x}", "."),
        ("/a/{x}.json", ""),
    ],
)
def test_a_path_parameter_cannot_lead_elsewhere(server, calling, path, value):
    stub = server(OK)
    error = calling(stub.url, rest(method="DELETE", path=path, pathParams={"x": "body.x"}))({"x": value})[
        "error"
    ]
    assert "pathParams: x" in error["message"] and not stub.requests


def test_a_path_parameter_with_dots_holds_several_segments(server, calling):
    stub = server(OK)
    calling(stub.url, rest(path="/files/{x...}:copy", pathParams={"x": '"a b/c?.txt"'}))()
    assert stub.requests[0].path == "/files/a%20b/c%3F.txt:copy"


def test_mistakes_in_a_block_are_named(tmp_path):
    block = rest(path="/{id}", pathParams={"ID": "1"}, bearer='"t"', headers={"authorization": '"x"'})
    found = problems_of(write_flows(tmp_path, http_flow(block), connectors=client("http://127.0.0.1:1")))
    assert {each.split(": ", 1)[1] for each in found} == {
        '"pathParams" has no value for {id}',
        '"path" has no {ID}',
        '"bearer" gives this header already',
    }


def test_a_list_repeats_its_key_and_a_space_is_not_a_plus(server, calling):
    stub = server(OK)
    calling(stub.url, rest(query={"id": "[1, null, 'b']", "none": "[]", "$filter": "\"a eq 'b+c'\""}))()
    assert stub.requests[0].path == "/?$filter=a%20eq%20%27b%2Bc%27&id=1&id=b"


@pytest.mark.parametrize(
    "settings",
    [
        {"body": "toFormData(body)"},
        {"body": "true ? toFormData(body) : toFormData({})"},
        {"body": "body", "headers": {"Content-Type": '"application/x-www-form-urlencoded"'}},
    ],
)
def test_a_form_is_labelled_and_written_as_one(server, calling, settings):
    stub = server(OK)
    calling(stub.url, rest(method="POST", **settings), headers=JSON)({"a": "b c&", "n": [1, 2]})
    [request] = stub.requests
    assert request.headers["content-type"] == "application/x-www-form-urlencoded"
    assert parse_qs(request.body.decode()) == {"a": ["b c&"], "n": ["1", "2"]}


def test_as_leaves_the_body_and_keeps_content_whole(server, tmp_path):
    stub = server((200, {"Content-Type": "image/png"}, b"\xff\x00"), OK)
    flow = http_flow(
        rest(**{"as": "file"}),
        rest(method="PUT", body="vars.file", **{"as": "answer"}),
        payload("[body, vars.answer]"),
    )
    assert Api(tmp_path, flow, connectors=client(stub.url))("POST", "/f", {"a": 1}).json() == [
        {"a": 1},
        {"ok": True},
    ]
    assert (stub.requests[1].body, stub.requests[1].headers["content-type"]) == (b"\xff\x00", "image/png")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (None, "/v1/items?key=k&limit=5"),
        ("", "/v1/items?key=k&limit=5"),
        ("{url}/v1/items?page=a%2Bb+c&key=k#top", "/v1/items?key=k&page=a%2Bb+c"),
        ("/other/7", "/other/7?key=k"),
        ("?page=2", "/v1/items?key=k&page=2"),
        ("more?$skip=a b", "/v1/more?key=k&$skip=a%20b"),
    ],
)
def test_a_link_replaces_the_path_and_query(server, calling, link, target):
    stub = server(OK)
    call = calling(f"{stub.url}/v1?key=k", rest(path="/items", query={"limit": "5"}, url="body.next"))
    call({"next": link and link.format(url=stub.url)})
    assert [request.path for request in stub.requests] == [target]


@pytest.mark.parametrize(
    "link", ["{other}/v1/a", "//{host}/v1/a", "http://{own}@{host}/v1", "file:///a", 5, "http://["]
)
@pytest.mark.parametrize(
    "block", [rest(url="body.next"), rest("rest-dynamic", method='"GET"', path="body.next")]
)
def test_a_link_to_another_origin_is_not_followed(server, calling, link, block):
    stub, other = server(OK), server(OK)
    link = link if link == 5 else link.format(other=other.url, host=other.url[7:], own=stub.url[7:])
    assert calling(f"{stub.url}/v1", block)({"next": link})["error"]["kind"] == "logical"
    assert not stub.requests and not other.requests


def test_rest_dynamic_takes_a_url_only_under_its_base(server, calling):
    stub = server(OK)
    call = calling(
        f"{stub.url}/v1", rest("rest-dynamic", method='"GET"', path="body.url", pathPrefix="/items")
    )
    for path in (
        "/v1/items?page=2",
        "/v10/items",
        "/v1/items/../../items",
        "/v1/users",
        "/v1/items/%2e%2e/users",
    ):
        call({"url": stub.url + path})
    assert [request.path for request in stub.requests] == ["/v1/items?page=2"]


@pytest.mark.parametrize(
    ("header", "links"),
    [
        ("", {"next": None}),
        ('<?p=2>; rel="next", </z?a=1,2;b>; rel=last', {"next": "/x?p=2", "last": "/z?a=1,2;b"}),
        ('</a>; title="x, <y>; rel=next"; REL="Prev First"', {"next": None, "prev": "/a", "first": "/a"}),
        ("</a>;rel='next',</b>;rel=next", {"next": "/a"}),
        ("<" * 30_000 + '>;"' + "\\" * 30_001, {"next": None}),
    ],
    ids=range(5),
)
def test_the_link_header_is_read(server, tmp_path, header, links):
    stub = server((200, {"Link": header}, ""))
    flow = http_flow(rest(path="/x", linksVar="links"), payload("vars.links"))
    expected = {relation: url and stub.url + url for relation, url in links.items()}
    assert Api(tmp_path, flow, connectors=client(stub.url))().json() == expected


@pytest.mark.parametrize("block", [rest(), rest("rest-dynamic", method='"GET"', path='"/"')])
def test_a_token_of_the_flows_own_replaces_the_connectors(server, calling, block):
    stub = server(OK)
    block["settings"]["bearer"] = "body.token"
    call = calling(stub.url, block, auth={"type": "bearer", "token": "the-connectors"})
    for token in ("abc", "bearer abc\n"):
        call({"token": token})
    for token in (None, "", "Bearer ", "a\r\nX: b", {"a": 1}):
        assert '"bearer" must give a token' in call({"token": token})["error"]["message"]
    assert [request.headers["authorization"] for request in stub.requests] == ["Bearer abc"] * 2


def redirect(location, *cookies, status=302):
    lines = "".join(f"Set-Cookie: {cookie}\r\n" for cookie in cookies)
    return f"HTTP/1.1 {status} -\r\nLocation: {location}\r\n{lines}Connection: close\r\n\r\n".encode()


def test_a_session_is_kept_in_cookies(server, tmp_path):
    lasting = "sid=a=1; Expires=Fri, 01-Jan-2100 00:00:00 GMT; HttpOnly"
    ending = ("old=; Max-Age=0", "older=x; expires=Thu, 01 Jan 1970 00:00:01 GMT")
    stub = server(
        redirect("/home", lasting, "old=1", "older=1", "nameless"),
        redirect("", *ending, 'csrf="b"', status=200),
        OK,
    )
    flow = http_flow(rest(method="POST", cookiesVar="jar"), rest(cookiesVar="jar"), payload("vars.jar"))
    api = Api(tmp_path, flow, connectors=client(stub.url))
    assert api().json() == {"sid": "a=1", "csrf": '"b"'}
    api()
    sent = [request.headers.get("cookie") for request in stub.requests]
    assert sent == [None, "sid=a=1; old=1; older=1", 'sid=a=1; csrf="b"', None, None]


def test_cookies_go_only_to_the_origin_that_set_them(server, tmp_path):
    other = server(lambda _: redirect(stub.url, "theirs=1"))
    stub = server(redirect(other.url, "ours=1"), OK)
    flow = http_flow(variable("jar", '{"held": "1"}'), rest(cookiesVar="jar"), payload("vars.jar"))
    assert Api(tmp_path, flow, connectors=client(stub.url))().json() == {"held": "1", "ours": "1"}
    assert "cookie" not in other.requests[0].headers
    assert [request.headers["cookie"] for request in stub.requests] == ["held=1", "ours=1"]


@pytest.mark.parametrize("jar", [{"a": "b; admin=1"}, {"a=b": "c"}, {"a": "b\n"}, {"a": None}, "a=b"])
def test_a_cookie_stays_one_cookie(server, tmp_path, jar):
    stub = server(OK)
    flow = http_flow(variable("jar", "body"), rest(cookiesVar="jar"))
    assert Api(tmp_path, flow, connectors=client(stub.url))("POST", "/f", jar).status == 500
    assert not stub.requests


def test_a_redirect_can_be_the_answer(server, calling):
    stub = server(redirect("/there"))
    got = calling(stub.url, rest(followRedirects=False, headersVar="h"))()["vars"]
    assert (got["statusCode"], got["h"]["location"], len(stub.requests)) == (302, "/there", 1)


@pytest.mark.parametrize(
    ("headers", "sent", "body"),
    [
        (JSON, '{"errors": {"password": ["short"]}, "id": 9007199254740993}', ...),
        (JSON, '{"said": "bad s3cret\\/token"}', {"said": "bad ***"}),
        (JSON, "<h1>Bad gateway", "<h1>Bad gateway"),
        ({"Content-Type": "text/plain; charset=latin-1"}, b"n\xf6", "nö"),
        ({}, b"\xff", "\ufffd"),
        ({}, "", None),
        (JSON, json.dumps(["x" * 70_000]), '["' + "x" * 65_534),
        (JSON, "[" * 30_000 + "]" * 30_000, "[" * 30_000 + "]" * 30_000),
    ],
    ids=range(8),
)
def test_an_error_has_the_answers_body(server, calling, headers, sent, body):
    again = {"type": "handle-errors", "process": [rest()], "error": [{"type": "fail"}]}
    call = calling(server((422, headers, sent)).url, again, auth={"type": "bearer", "token": "s3cret/token"})
    assert call()["error"].get("body") == (json.loads(sent) if body is ... else body)


def test_a_mock_can_give_an_errors_body(tmp_path):
    flow = {"name": "f", "process": [{**rest(), "name": "call"}], "error": [payload("vars.error.body")]}
    mocks = {"f.call": {"default": {"error": "no", "status": 409, "errorBody": {"code": "DUPLICATE"}}}}
    with flowless.load(
        write_flows(tmp_path, flow, connectors=client("http://127.0.0.1:1")), mocks=mocks
    ) as service:
        assert service.invoke("f").body == {"code": "DUPLICATE"}


def sending(block, *consumer):
    log = {"type": "log", "message": "toJson(vars) + vars.login.token + vars.t + vars.jar.sid"}
    dispatch = {"type": "queue-dispatch", "subject": '"work"'}
    login = rest(cookiesVar="jar", **{"as": "login"})
    source = {"type": "queue", "settings": {"subject": "work"}}
    return (
        {"name": "f", "process": [login, variable("t", "vars.login.token + '2'"), *block, log, dispatch]},
        {"name": "work", "source": source, "process": list(consumer)},
    )


def test_tokens_and_cookies_stay_out_of_logs_and_queues(server, tmp_path, capsys):
    stub = server((200, {"Set-Cookie": "sid=s3cret-cookie"}, '{"token": "s3cret-token", "user": "ada"}'), OK)
    flows = sending([rest(bearer="vars.login.token"), rest(bearer="vars.t")], payload("vars"))
    with flowless.load(write_flows(tmp_path, *flows, connectors=client(stub.url))) as service:
        result = service.invoke("f")
    assert result.runs[0].body == {"login": {"user": "ada"}, "statusCode": 200} == result.vars
    logged = capsys.readouterr().err
    assert "}***" in logged and "s3cret" not in logged


@pytest.mark.parametrize(
    "use", [{"bearer": "vars.t"}, {"bearer": "vars.login.token"}, {"query": {"a": "vars.jar.sid"}}]
)
def test_validate_says_that_a_consumer_will_not_get_them(tmp_path, use):
    flows = sending([rest(bearer="vars.login.token"), rest(bearer="vars.t")], rest(**use))
    [problem] = problems_of(write_flows(tmp_path, *flows, connectors=client("http://127.0.0.1:1")))
    assert "is a credential, which stays out of queues" in problem


def test_a_copy_reaches_a_consumer(server, tmp_path):
    stub = server((200, {"Set-Cookie": "sid=1"}, '{"token": "s3cret-token"}'), OK)
    flows = sending([rest(bearer="vars.login.token")], rest(bearer="vars.t"))
    with flowless.load(write_flows(tmp_path, *flows, connectors=client(stub.url))) as service:
        service.invoke("f")
    assert stub.requests[-1].headers["authorization"] == "Bearer s3cret-token2"
