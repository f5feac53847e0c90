import base64
import hmac
import json
import time
from functools import cache

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

import flowless
from tests.support.aws_stub import HANG_UP, Stub
from tests.support.environment import refusing_url
from tests.support.flows import problems_of
from tests.support.web import Api, http_flow, payload, write_flows

KEYS = {name: rsa.generate_private_key(65537, 2048) for name in ("old", "new")}
CURVE_KEY = ec.generate_private_key(ec.SECP256R1())
PEM = KEYS["old"].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
ISSUER = "https://id.example"
pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning")


def published(key, kid=None):
    return {**RSAAlgorithm.to_jwk(KEYS[key].public_key(), as_dict=True), "kid": kid or key}


@cache
def signing_key(key, algorithm):
    """Loading a private RSA key checks it, which is slow."""
    private = jwt.get_algorithm_by_name(algorithm).to_jwk(KEYS.get(key, key), as_dict=True)
    return jwt.PyJWK(private, algorithm)


def token(key="old", kid=None, algorithm="RS256", **claims):
    claims = {"iss": ISSUER, "aud": "shop", "sub": "ann", "exp": int(time.time()) + 3600, **claims}
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, signing_key(key, algorithm), algorithm, {"kid": kid or key})


def forged(algorithm, secret=None):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    signed = f"{encode(json.dumps({'alg': algorithm}).encode())}.{token().split('.')[1]}"
    return f"{signed}.{encode(hmac.digest(secret.encode(), signed.encode(), 'sha256')) if secret else ''}"


def guarded(**settings):
    return http_flow(
        {"type": "jwt-validate", "settings": {"audience": "shop", **settings}},
        payload("[vars.sub, vars.jwt.aud]"),
        headers=["Authorization"],
        responseHeaders=["WWW-Authenticate"],
    )


def ask(api, bearer):
    return api(headers={"Authorization": f"bEARER {bearer}"})


@pytest.fixture
def provider():
    def answer(request):
        if request.path == "/.well-known/openid-configuration":
            return 200, {}, json.dumps({"issuer": stub.url, "jwks_uri": f"{stub.url}/keys"})
        return 200, {}, json.dumps({"keys": stub.keys})

    with Stub(answer) as stub:
        stub.keys = [{"kty": "unknown"}, {"kty": "oct", "k": "AAAA"}, "junk", published("old")]
        yield stub


@pytest.fixture(scope="module")
def inline(tmp_path_factory):
    settings = {"mode": "inline", "publicKey": PEM, "issuer": ISSUER, "audience": "shop"}
    return Api(tmp_path_factory.mktemp("jwt"), guarded(**settings))


def test_a_rejection_is_logged_with_its_reason(tmp_path):
    api = Api(tmp_path, guarded(mode="inline", publicKey=PEM, audience="shop"))
    assert ask(api, token(aud="other-app")).status == 401
    assert [json.loads(line)["reason"] for line in api.logs] == ["Audience doesn't match"]


def test_a_provider_that_signs_for_anyone_needs_an_audience(tmp_path):
    google = "https://accounts.google.com"
    [problem] = problems_of(
        write_flows(tmp_path / "written", guarded(issuer=google, audience="", anyAudience=True))
    )
    assert '"audience" is needed' in problem
    flow = guarded(issuer="${ISSUER}", audience="", anyAudience=True)
    folder = write_flows(tmp_path / "env", flow, env=[{"name": "ISSUER"}])
    with pytest.raises(Exception, match='"audience" is needed'):
        flowless.load(folder, env={"ISSUER": google}).invoke("f")


@pytest.mark.parametrize("keys", [{"issuer": ISSUER}, {"mode": "inline", "publicKey": PEM}])
def test_an_audience_is_needed_unless_the_flow_wants_any(tmp_path, keys):
    [problem] = problems_of(write_flows(tmp_path, guarded(audience=None, **keys)))
    assert problem.startswith("2:") and "anyAudience: true" in problem
    folder = write_flows(tmp_path, guarded(audience="${AUD}", **keys), env=[{"name": "AUD"}])
    assert problems_of(folder, env={"AUD": ""}) == [problem]


def test_any_audience_and_cognitos_client_id(tmp_path):
    keys = {"mode": "inline", "publicKey": PEM}
    assert (
        ask(Api(tmp_path, guarded(audience="", anyAudience=True, **keys)), token(aud="other")).status == 200
    )
    api = Api(
        tmp_path, http_flow({"type": "jwt-validate", "audience": "shop", **keys}, headers=["Authorization"])
    )
    claims = [
        (None, "shop", "access"),
        (None, "other", "access"),
        ("other", "shop", "access"),
        (None, "shop", None),
    ]
    tokens = [token(aud=aud, client_id=client, token_use=use) for aud, client, use in claims]
    assert [ask(api, each).status for each in tokens] == [200, 401, 401, 401]


@pytest.mark.parametrize("audience", [{}, {"audience": []}, {"audience": ""}])
def test_the_gateways_authorizer_needs_an_audience_too(tmp_path, audience):
    aws = {"authorizer": {"type": "jwt", "issuer": ISSUER, **audience}}
    assert "audience" in problems_of(write_flows(tmp_path, http_flow(), aws=aws))[0]


def test_a_good_token_sets_the_claims(inline):
    assert ask(inline, token(aud=["a", "shop"], nbf=time.time() + 20)).json() == ["ann", ["a", "shop"]]
    assert inline(headers={"Authorization": token()}).status == 200


BAD_TOKENS = {
    "expired": lambda: token(exp=int(time.time()) - 1),
    "no expiry": lambda: token(exp=None),
    "expiry as text": lambda: token(exp="9999999999"),
    "not yet valid": lambda: token(nbf=time.time() + 600),
    "other issuer": lambda: token(iss="https://id"),
    "other audience": lambda: token(aud="sho"),
    "no audience": lambda: token(aud=None),
    "other key": lambda: token("new", "old"),
    "other algorithm": lambda: token(algorithm="RS512"),
    "alg none": lambda: forged("none"),
    "alg as a list": lambda: forged(["RS256"]),
    "no signature": lambda: forged("RS256"),
    "the public key as a secret": lambda: forged("HS256", PEM),
    "junk": lambda: "a.ö.c",
}


@pytest.mark.parametrize("name", BAD_TOKENS)
def test_a_bad_token_is_rejected(inline, name):
    response = ask(inline, BAD_TOKENS[name]())
    assert (response.status, response.json()) == (401, {"error": "unauthorized"})
    assert response.header("WWW-Authenticate") == f'Bearer realm="{ISSUER}", error="invalid_token"'


def test_no_token_gets_a_plain_challenge(inline):
    assert inline().header("WWW-Authenticate") == f'Bearer realm="{ISSUER}"'


def test_a_key_in_a_file_and_another_status(tmp_path):
    flow = guarded(mode="inline", publicKeyResource="key.pem", rejectStatus=403)
    api = Api(tmp_path, flow, files={"key.pem": PEM})
    assert [ask(api, token()).status, api().status, api().header("WWW-Authenticate")] == [200, 403, None]


def test_keys_are_discovered_once(tmp_path, provider):
    api = Api(tmp_path, guarded(issuer=provider.url))
    assert (api().status, provider.requests) == (401, [])
    assert [ask(api, token(iss=provider.url)).status for _ in range(3)] == [200] * 3
    assert len(provider.requests) == 2


def test_a_provider_that_names_another_issuer_fails_the_block(tmp_path, provider):
    api = Api(tmp_path, guarded(issuer=f"{provider.url}/"))
    assert ask(api, token()).status == 500
    assert "the provider's issuer is" in api.logs[0]


@pytest.mark.parametrize("kid", ["new", "old"])
def test_rotated_keys_are_picked_up_at_once(tmp_path, provider, kid):
    api = Api(tmp_path, guarded(mode="jwks", jwksUrl=f"{provider.url}/keys"))
    assert [ask(api, token()).status, ask(api, token("new", kid)).status] == [200, 401]
    provider.keys = [published("new", kid)]
    assert [ask(api, token("new", kid)).status, ask(api, token()).status] == [200, 401]


def test_a_withdrawn_key_stops_working(tmp_path, provider):
    api = Api(tmp_path, guarded(mode="jwks", jwksUrl=f"{provider.url}/keys"))
    assert ask(api, token()).status == 200
    provider.keys = []
    api.world.clock.advance(601)
    assert ask(api, token()).status == 401


def test_unknown_keys_cannot_flood_the_provider(tmp_path, provider):
    api = Api(tmp_path, guarded(mode="jwks", jwksUrl=f"{provider.url}/keys"))
    assert {ask(api, token(kid=f"k{number}")).status for number in range(20)} == {401}
    assert len(provider.requests) == 6


def test_keys_of_several_kinds(tmp_path, provider):
    provider.keys.append({**ECAlgorithm.to_jwk(CURVE_KEY.public_key(), as_dict=True), "kid": "old"})
    api = Api(tmp_path, guarded(mode="jwks", jwksUrl=f"{provider.url}/keys", algorithms=["ES256", "PS256"]))
    tokens = [token(CURVE_KEY, "old", "ES256"), token(algorithm="PS256"), token()]
    assert [ask(api, each).status for each in tokens] == [200, 200, 401]


@pytest.mark.parametrize("answer", [HANG_UP, (503, {}, ""), (200, {}, "<html>"), (200, {}, " " * 1_100_000)])
def test_a_provider_out_of_order_fails_the_block_until_it_is_back(tmp_path, provider, answer):
    api = Api(tmp_path, guarded(mode="jwks", jwksUrl=f"{provider.url}/keys"))
    working, provider.answer = provider.answer, lambda request: answer
    assert ask(api, token()).status == 500
    assert "jwt-validate request for keys" in api.logs[0]
    provider.answer = working
    assert ask(api, token()).status == 200


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, '"issuer" must be an absolute'),
        ({"mode": "jwks"}, '"jwksUrl" must be an absolute'),
        ({"mode": "inline"}, "needs one of"),
        ({"mode": "inline", "publicKey": "junk"}, "PEM"),
        ({"issuer": refusing_url(), "algorithms": ["none"]}, 'not "none"'),
        ({"issuer": refusing_url(), "algorithms": ["HS256"]}, 'not "HS256"'),
    ],
)
def test_mistakes_are_found_before_a_run(tmp_path, settings, reason):
    [problem] = problems_of(write_flows(tmp_path, guarded(**settings)))
    assert reason in problem


@pytest.mark.parametrize("own", ["PS384", "ES256", "EdDSA"])
def test_an_inline_key_verifies_only_the_algorithms_of_its_kind(tmp_path, own):
    keys = {"PS384": KEYS["old"], "ES256": CURVE_KEY, "EdDSA": ed25519.Ed25519PrivateKey.generate()}
    pem = keys[own].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    block = {
        "type": "jwt-validate",
        "mode": "inline",
        "publicKey": pem,
        "audience": "shop",
        "algorithms": list(keys),
    }
    api = Api(tmp_path, http_flow(block, headers=["Authorization"]))
    statuses = {
        name: api(headers={"Authorization": token(key, "k", name)}).status for name, key in keys.items()
    }
    assert statuses == {**dict.fromkeys(keys, 401), own: 200}
