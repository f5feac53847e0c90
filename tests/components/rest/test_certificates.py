"""Client certificates and private authorities, against servers that check them."""

import ssl

import pytest
from cryptography.hazmat.primitives import serialization

from tests.support.aws_stub import loopback_certificate
from tests.support.flows import problems_of
from tests.support.web import OK, Api, client, http_flow, payload, rest, write_flows

ENV = [{"name": "KEY"}, {"name": "CERT"}]
TLS = {"cert": "client/loopback.pem", "key": "${KEY}", "ca": "server/loopback.pem"}


@pytest.fixture(autouse=True)
def certificates(tmp_path, monkeypatch):
    for name in ("client", "server", "stranger"):
        (tmp_path / name).mkdir()
        loopback_certificate(tmp_path / name)
    monkeypatch.setenv("KEY", (tmp_path / "client/loopback.key").read_text())
    monkeypatch.setenv("CERT", (tmp_path / "client/loopback.pem").read_text())


@pytest.fixture
def checking(server, tmp_path):
    def start(*answers, mode=ssl.CERT_REQUIRED):
        stub = server(*answers, certificate=tmp_path / "server/loopback.pem")
        stub.tls.verify_mode = mode
        stub.tls.load_verify_locations(tmp_path / "client/loopback.pem")
        return stub

    return start


def call(folder, url, **settings):
    flow = http_flow(rest(), error=[payload("vars.error")])
    return Api(folder, flow, connectors=client(url, **settings), env=ENV)().json()


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", " "])
def test_a_certificate_is_shown_however_its_lines_were_saved(checking, tmp_path, monkeypatch, line_break):
    for name, file in (("KEY", "key"), ("CERT", "pem")):
        text = (tmp_path / f"client/loopback.{file}").read_text()
        monkeypatch.setenv(name, f"Bag Attributes\n{text}".replace("\n", line_break))
    assert call(tmp_path, checking(OK).url, tls=TLS | {"cert": "${CERT}"}) == {"ok": True}


@pytest.mark.parametrize("form", ["PKCS8", "TraditionalOpenSSL"])
def test_an_encrypted_key_needs_its_password(checking, tmp_path, monkeypatch, form):
    key = serialization.load_pem_private_key((tmp_path / "client/loopback.key").read_bytes(), None)
    encryption = serialization.BestAvailableEncryption(b"open sesame")
    pem = key.private_bytes(
        serialization.Encoding.PEM, getattr(serialization.PrivateFormat, form), encryption
    )
    monkeypatch.setenv("KEY", pem.decode())
    url = checking(OK).url
    assert call(tmp_path, url, tls=TLS | {"password": "open sesame"}) == {"ok": True}
    assert '"password" is wrong' in call(tmp_path, url, tls=TLS)["message"]


def test_each_mistake_has_its_own_error(checking, tmp_path, monkeypatch):
    stub = checking(OK)
    # Under TLS 1.3 the server's alert races with its reset of the connection.
    stub.tls.maximum_version = ssl.TLSVersion.TLSv1_2
    errors = [call(tmp_path, stub.url, tls=TLS | {"ca": "stranger/loopback.pem"})]
    monkeypatch.setenv("KEY", (tmp_path / "stranger/loopback.key").read_text())
    errors += [call(tmp_path, stub.url, tls=TLS | cert) for cert in ({}, {"cert": "stranger/loopback.pem"})]
    monkeypatch.setenv("KEY", "MIIB")
    errors.append(call(tmp_path, stub.url, tls=TLS))
    texts = ["is not trusted", "does not belong", "wants a client certificate", "holds no private key"]
    for error, text in zip(errors, texts, strict=True):
        assert text in error["message"] and error["kind"] == "logical"


def test_the_certificate_signs_in_to_oauth2_and_goes_to_no_other_origin(checking, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "server/loopback.pem"))
    provider, other = checking((200, {}, '{"access_token": "t"}')), checking(OK, mode=ssl.CERT_OPTIONAL)
    stub = checking((302, {"Location": other.url}, ""))
    auth = {"type": "oauth2", "tokenURL": provider.url, "clientID": "id"}
    flow = http_flow(rest())
    api = Api(tmp_path, flow, connectors=client(stub.url, tls=TLS, auth=auth), env=ENV)
    assert api().json() == {"ok": True}
    assert [bool(each.connections[0].getpeercert()) for each in (provider, stub, other)] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("tls", "text"),
    [
        (TLS | {"key": "client/loopback.key"}, "would go into the bundle"),
        (TLS | {"cert": "both.pem"}, "would go into the bundle"),
        ({"ca": "flows.yaml"}, "holds no certificate"),
        ({"ca": "ca.cer"}, "openssl x509 -inform der"),
        ({"ca": "missing.pem"}, "missing.pem"),
        ({"cert": TLS["cert"]}, 'needs "key"'),
        ({"key": "${KEY}"}, 'needs "cert"'),
    ],
)
def test_validate_checks_the_files(tmp_path, tls, text):
    (tmp_path / "both.pem").write_text("".join(path.read_text() for path in (tmp_path / "client").iterdir()))
    (tmp_path / "ca.cer").write_bytes(ssl.PEM_cert_to_DER_cert((tmp_path / TLS["ca"]).read_text()))
    connectors = client("https://127.0.0.1:1", tls=tls)
    [problem] = problems_of(write_flows(tmp_path, http_flow(rest()), connectors=connectors, env=ENV))
    assert text in problem
