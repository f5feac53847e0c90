import base64
import json

import jwt
import pytest

from flowless.components.http.serving import MAX_PAYLOAD_BYTES
from tests.support.web import Api, http_flow, payload, variable

BINARY = bytes(range(256))
TEXT = {"Content-Type": "text/plain"}
UPLOAD = (
    b'--X\r\nContent-Disposition: form-data; name="title"\r\n\r\nK\xc3\xb6ln\r\n'
    b'--X\r\nContent-Disposition: form-data; name="file"; filename="a.bin"\r\n\r\n'
    + BINARY
    + b"\r\n--X--\r\n"
)
MULTIPART = {"Content-Type": "multipart/form-data; boundary=X"}


def test_the_variables_of_a_request(tmp_path):
    flow = http_flow(
        payload('{"vars": vars, "id": correlationID}'),
        headers=["X-Tenant", "x-absent"],
        correlationIdHeader="X-Request-Id",
    )
    headers = {"x-TENANT": "a", "X-Request-ID": "r1", "X-Other": "unlisted"}
    assert Api(tmp_path, flow)("PUT", "/f?tag=a,b&tag=c+d%2B&flag&%C3%A4==", headers=headers).json() == {
        "id": "r1",
        "vars": {
            "method": "PUT",
            "query": {"tag": "a,b", "flag": "", "ä": "="},
            "queryValues": {"tag": ["a,b", "c d+"], "flag": [""], "ä": ["="]},
            "X-Tenant": "a",
            "x-absent": "",
        },
    }


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded", ""])
def test_the_body_is_json_whatever_its_type(tmp_path, content_type):
    api = Api(tmp_path, http_flow(payload("[body, vars.exact]"), rawBodyVar="exact"))
    text = '\ufeff{ "id": 9007199254740993,\r\n"é": 1500 }'
    response = api("POST", "/f", text.encode(), {"Content-Type": content_type})
    assert response.json() == [{"id": 9007199254740993, "é": 1500}, text]
    assert api("POST", "/f", b"", {"Content-Type": content_type}).json() == [None, ""]


@pytest.mark.parametrize("headers", [TEXT, {}])
@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not JSON"),
        (b"NaN", 400, "not JSON"),
        (b"[" * 300 + b"]" * 300, 400, "nested deeper"),
        (b'"\xff"', 400, "not UTF-8"),
        (f'"{"é" * 500}"'.encode(), 413, "1,000 bytes"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(tmp_path, headers, body, status, cause):
    api = Api(tmp_path, http_flow(maxBodyBytes=1000))
    response = api("POST", "/f", body, headers)
    assert (response.status, response.json()) == (status, {"error": "invalid request body"})
    assert cause in response.header("x-error-cause")
    assert api("POST", "/f", b"1" * 1000, headers).status == 200


def test_a_raw_body_passes_through_with_its_type(tmp_path):
    api = Api(tmp_path, http_flow(variable("x", "1"), rawBody=True))
    response = api("POST", "/f", "a,ö\r\n".encode(), {"Content-Type": "text/csv"})
    assert (response.body, response.header("content-type")) == ("a,ö\r\n".encode(), "text/csv")
    assert api("POST").body == b""
    assert "binaryBody" in api("POST", "/f", BINARY).header("x-error-cause")


def test_a_form_is_read_from_the_raw_body(tmp_path):
    api = Api(tmp_path, http_flow(payload("fromFormData(body.rawData)"), rawBody=True))
    response = api("POST", "/f", b"a=1+2&b=%C3%B6", {"Content-Type": "application/x-www-form-urlencoded"})
    assert response.json() == {"a": "1 2", "b": "ö"}


@pytest.mark.parametrize(("data", "content_type"), [(BINARY, "image/png"), (b"text", "text/plain")])
def test_binary_bodies_keep_their_bytes(tmp_path, data, content_type):
    api = Api(
        tmp_path,
        http_flow(variable("x", "1"), binaryBody=True),
        http_flow(payload("hexEncode(base64.decode(body.rawData))"), name="g", path="/g", binaryBody=True),
    )
    assert api("POST", "/f", data, {"Content-Type": content_type}).body == data
    assert api("POST", "/g", data, {"Content-Type": content_type}).json() == data.hex()


def test_a_flow_makes_a_binary_response(tmp_path):
    api = Api(tmp_path, http_flow(payload("body", rawBody=True, contentType="image/png", encoding="base64")))
    assert api("POST", "/f", base64.encodebytes(BINARY).decode()).body == BINARY
    assert api("POST", "/f", "not base64!").status == 500


def test_an_upload_becomes_parts(tmp_path):
    api = Api(tmp_path, http_flow(payload("[body.parts.title.data, body.parts.file.data]")))
    assert api("POST", "/f", UPLOAD, MULTIPART).json() == ["Köln", base64.b64encode(BINARY).decode()]
    assert "closing boundary" in api("POST", "/f", UPLOAD[:-7], MULTIPART).header("x-error-cause")


def test_a_request_cannot_pose_as_raw_content_or_set_variables(tmp_path):
    body = {"contentType": "text/html", "rawData": "<script>", "__octoStop": True, "httpStatus": 500}
    response = Api(tmp_path, http_flow(variable("x", "1"), payload("body")))(
        "POST", "/f?httpStatus=500", body
    )
    assert (response.status, response.header("content-type"), response.json()) == (
        200,
        "application/json",
        body,
    )


@pytest.mark.parametrize(
    ("given", "status"),
    [(201, 201), (404.0, 404), (201.5, 200), ("201", 200), (99, 200), (600, 200), (True, 200)],
)
def test_only_a_whole_number_in_range_is_a_status(tmp_path, given, status):
    assert Api(tmp_path, http_flow(variable("httpStatus", "body")))("POST", "/f", given).status == status


def test_each_outcome_has_its_status(tmp_path):
    failing = payload("body.secretKey")
    api = Api(
        tmp_path,
        http_flow(failing),
        http_flow(failing, name="recovered", path="/recovered", error=[payload('"sorry"')]),
        http_flow({"type": "filter", "condition": "false"}, name="dropped", path="/dropped"),
    )
    failed = api("POST", "/f", {})
    [line] = map(json.loads, api.logs)
    assert (failed.status, failed.json()) == (500, {"error": "flow failed", "eventID": line["event_id"]})
    assert "secretKey" in line["error"]
    assert api("POST", "/recovered", {})[::2] == (200, b'"sorry"')
    assert api("POST", "/dropped", {})[::2] == (204, b"")


def test_a_parked_run_is_accepted(tmp_path):
    api = Api(tmp_path, http_flow())
    api.world.host(api.service.functions["f"]).nodes[0].step = lambda message: "parked"
    response = api("POST", "/f", {"a": 1})
    assert (response.status, set(response.json())) == (202, {"status", "eventID"})


def test_a_slow_flow_is_cancelled_with_504(tmp_path):
    spin = payload("lists.range(20000).map(a, lists.range(20000).exists(b, b < 0))")
    response = Api(tmp_path, http_flow(spin, timeout="50ms"))()
    assert (response.status, response.json()) == (504, {"error": "flow timed out"})


def test_response_headers_are_scalars_that_stay_one_line(tmp_path):
    values = {
        "X-N": 30.0,
        "X-B": True,
        "X-E": "",
        "X-L": [1],
        "X-Evil": "a\r\nSet-Cookie: x=1",
        "Content-Type": "a/b",
    }
    blocks = [variable(name, f'body["{name}"]') for name in values]
    response = Api(tmp_path, http_flow(*blocks, responseHeaders=[*values, "X-Unset"]))("POST", "/f", values)
    assert response.headers[:-2] == [
        ("x-n", "30"),
        ("x-b", "true"),
        ("x-evil", "a  Set-Cookie: x=1"),
        ("content-type", "application/json"),
    ]


def test_cookies_go_both_ways(tmp_path):
    flow = http_flow(
        variable("Set-Cookie", '["a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT", "b=2"]'),
        payload("[vars.Cookie, vars.jar]"),
        headers=["Cookie"],
        cookiesVar="jar",
        responseHeaders=["Set-Cookie"],
    )
    response = Api(tmp_path, flow)(headers={"Cookie": 's=x=; t="y"; s=older'})
    assert response.json() == ['s=x=; t="y"; s=older', {"s": "x=", "t": "y"}]
    assert [value for name, value in response.headers if name == "set-cookie"] == [
        "a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT",
        "b=2",
    ]


def test_credentials_stay_out_of_logs(tmp_path):
    log = {"type": "log", "settings": {"full": True}}
    api = Api(tmp_path, http_flow(log, headers=["authorization", "COOKIE", "X-Org"], cookiesVar="jar"))
    api(headers={"Authorization": "Bearer hush", "Cookie": "s=hush", "X-Org": "acme"})
    assert "acme" in api.logs[0] and "hush" not in api.logs[0]


@pytest.mark.parametrize("piece", ["x", '"', "é"])
def test_a_response_past_lambdas_limit_fails_with_the_reason(tmp_path, piece):
    api = Api(tmp_path, http_flow(payload("lists.range(int(body.n)).map(i, body.text)")))
    text = piece * 1000
    fitting = (MAX_PAYLOAD_BYTES - 200) // (
        len(json.dumps(json.dumps(text, ensure_ascii=False), ensure_ascii=False).encode()) - 1
    )
    assert api("POST", "/f", {"n": fitting, "text": text}).status == 200
    assert api("POST", "/f", {"n": fitting + 2, "text": text}).json()["error"] == "flow failed"
    assert "Lambda returns 6,291,456 at most" in api.logs[0]


def test_the_gateways_own_limits(tmp_path):
    api = Api(tmp_path, http_flow(binaryBody=True, maxBodyBytes=20_000_000))
    assert api(headers={"X-Big": "x" * 11_000}).status == 431
    assert api("POST", "/f", b"\xff" * 5_000_000)[::2] == (413, b'{"message":"Request Entity Too Large"}')


def test_an_authorizers_claims_reach_the_flow(tmp_path):
    authorizer = {"type": "jwt", "issuer": "https://id.example", "audience": "shop"}
    api = Api(tmp_path, http_flow(payload("[vars.sub, vars.jwt]")), aws={"authorizer": authorizer})
    token = jwt.encode({"sub": "ann", "n": 5, "groups": ["a", "b"]}, jwt.PyJWK({"kty": "oct", "k": "k" * 44}))
    assert api(headers={"Authorization": f"Bearer {token}"}).json() == [
        "ann",
        {"sub": "ann", "n": "5", "groups": "[a b]"},
    ]
    assert api().status == 401


def with_cors(folder, **cors):
    connectors = [{"name": "web", "type": "http", "settings": {"cors": cors}}]
    api = Api(folder, http_flow({"type": "log"}, methods=["POST"]), connectors=connectors)

    def ask(method, origin, body=b"", **headers):
        response = api(method, "/f", body, {"Origin": origin, **headers})
        assert response.header("vary") == "Origin"
        assert not (method == "OPTIONS" and api.logs)
        prefix = "access-control-"
        return response.status, {
            n.removeprefix(prefix): v for n, v in response.headers if n.startswith(prefix)
        }

    return ask


def test_cors_for_listed_origins(tmp_path):
    origin = "https://a.example"
    ask = with_cors(
        tmp_path, allowedOrigins=[origin], exposedHeaders=["X-Id"], maxAge="10m", allowedMethods=["post"]
    )
    assert ask("OPTIONS", origin, **{"Access-Control-Request-Headers": "x-a"}) == (
        204,
        {"allow-origin": origin, "allow-methods": "POST", "allow-headers": "x-a", "max-age": "600"},
    )
    assert ask("OPTIONS", "https://a.example.evil") == (204, {})
    assert ask("POST", "https://b.example") == (200, {})
    assert ask("POST", origin, b"{") == (400, {"allow-origin": origin, "expose-headers": "X-Id"})


def test_cors_with_credentials_names_the_origin(tmp_path):
    assert with_cors(tmp_path, allowedOrigins=["*"])("POST", "https://a") == (200, {"allow-origin": "*"})
    assert with_cors(tmp_path, allowedOrigins=["*"], allowCredentials=True)("POST", "https://a")[1] == {
        "allow-origin": "https://a",
        "allow-credentials": "true",
    }
