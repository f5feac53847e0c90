"""Requests that are signed for AWS, held to the signer of AWS's common runtime."""

import re
from datetime import UTC, datetime
from hashlib import sha256

import pytest
from awscrt import auth, http

from flowless.components.rest.aws_auth import scope_of
from tests.support.flows import problems_of
from tests.support.texts import texts
from tests.support.web import OK, Api, client, http_flow, payload, rest, write_flows

HASH = "x-amz-content-sha256"
CREDENTIALS = ("AKIDEXAMPLE", "s3cret-key", "s3cret/session+token")


def signing(folder, url, block, **settings):
    flow = http_flow(block, error=[payload("vars.error")])
    api = Api(folder, flow, connectors=client(url, auth={"type": "aws", "region": "eu-west-1", **settings}))
    api.world.aws.credentials = lambda: CREDENTIALS
    return api


def expected(request, service):
    headers = request.headers
    names = set(re.search(r"SignedHeaders=([^,]+)", headers["authorization"])[1].split(";"))
    assert names >= {"host", *(name for name in headers if name.startswith("x-amz-"))}
    config = auth.AwsSigningConfig(
        credentials_provider=auth.AwsCredentialsProvider.new_static(*CREDENTIALS),
        region="eu-west-1",
        service=service,
        date=datetime.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC),
        use_double_uri_encode=service != "s3",
        should_normalize_uri_path=service != "s3",
        signed_body_header_type=auth.AwsSignedBodyHeaderType(HASH in headers),
        signed_body_value="UNSIGNED-PAYLOAD" if "lattice" in service else sha256(request.body).hexdigest(),
    )
    given = [(name, headers[name]) for name in names - {"x-amz-date", "x-amz-security-token", HASH}]
    signed = auth.aws_sign_request(
        http.HttpRequest(request.method, request.path, http.HttpHeaders(given)), config
    )
    return signed.result().headers.get("authorization")


@pytest.mark.parametrize("service", ["execute-api", "s3", "aoss", "vpc-lattice-svcs"])
def test_the_signature_is_the_one_that_aws_makes(server, tmp_path, service):
    stub = server(OK)
    query = {"$q": "body", "a": '["2", "1"]', "a-b": '""'}
    block = rest(
        method="PUT", path="/x y//k{p}?flag&t=a+b", pathParams={"p": "body"}, query=query, body="[body]"
    )
    api = signing(tmp_path, stub.url, block, service=service)
    for text in texts(2, 40):
        api("POST", "/f", text)
    assert len(stub.requests) > 25
    for request in stub.requests:
        assert request.headers["authorization"] == expected(request, service), request.path
        assert (HASH in request.headers) == (service != "execute-api")
        assert "?flag=&t=a%20b&%24q=" in request.path and request.path.endswith("&a=2&a=1&a-b=")


def test_a_redirect_is_signed_anew_and_only_for_the_same_origin(server, tmp_path):
    other = server(OK)
    stub = server((307, {"Location": "/moved?a=1"}, ""), (307, {"Location": other.url}, ""))
    assert signing(tmp_path, stub.url, rest(), service="es")().json() == {"ok": True}
    assert [r.headers["authorization"] for r in stub.requests] == [expected(r, "es") for r in stub.requests]
    assert other.requests[0].headers.keys() == {"host", "user-agent", "accept-encoding"}
    assert other.url.endswith(other.requests[0].headers["host"])


def test_a_session_token_that_aws_quotes_is_masked(server, tmp_path):
    stub = server(lambda r: (403, {}, f"x-amz-security-token:{r.headers['x-amz-security-token']}"))
    error = signing(tmp_path, stub.url, rest(), service="execute-api")().json()
    assert error["body"] == "x-amz-security-token:***" and "s3cret" not in error["message"]


@pytest.mark.parametrize(
    ("host", "scope"),
    [
        ("a1.execute-api.eu-west-1.amazonaws.com", ("execute-api", "eu-west-1")),
        ("a1.execute-api.cn-north-1.amazonaws.com.cn", ("execute-api", "cn-north-1")),
        ("a1.lambda-url.us-gov-west-1.on.aws", ("lambda", "us-gov-west-1")),
        ("search-a.ap-southeast-2.es.amazonaws.com", ("es", "ap-southeast-2")),
        ("es.s3.eu-west-1.amazonaws.com", ("s3", "eu-west-1")),
        ("bucket.s3.dualstack.eu-west-1.amazonaws.com", ("s3", "eu-west-1")),
        ("s3.example.com", ("", "")),
    ],
)
def test_the_host_shows_the_service_and_the_region(host, scope):
    assert scope_of(host) == scope


def test_any_other_host_needs_a_service(tmp_path):
    connectors = client("http://127.0.0.1:1", auth={"type": "aws"})
    assert (
        'needs "service"' in problems_of(write_flows(tmp_path, http_flow(rest()), connectors=connectors))[0]
    )
