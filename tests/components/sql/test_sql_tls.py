"""A remote PostgreSQL's certificate is verified. `hostaddr` leads each remote name to loopback."""

from pathlib import Path

import psycopg
import pytest

import flowless
from flowless.compiler.compile import compile_service
from tests.support.aws_stub import loopback_certificate
from tests.support.cli import cli
from tests.support.flows import problems_of, write_service
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.postgres import PASSWORD, Database, Server

NAME = "db.invalid"
RDS = "shop.abc.eu-west-1.rds.amazonaws.com"
FLOWS = """
env: [{name: DSN}]
aws: {events: {level: "off"}}
connectors: [{name: db, type: database, settings: {driver: postgres, dsn: "${DSN}", caFile: "%s"}}]
flows:
  - name: f
    source: {type: http, settings: {path: /f}}
    process:
      - {type: sql, connector: db, query: "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", single: true}
"""


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return loopback_certificate(tmp_path_factory.mktemp("tls"), NAME)


@pytest.fixture(scope="module")
def server(certificate):
    return Server(certificate=certificate)


def dsn(server, host=NAME, more=""):
    return f"host={host} hostaddr=127.0.0.1 port={server.port} user=app password={PASSWORD} dbname=postgres {more}"


def service(folder, authority=None):
    files = {"ca.pem": authority.read_text()} if authority else {}
    return write_service(folder, FLOWS % ("ca.pem" if authority else ""), **files)


def ask(folder, dsn, authority=None):
    return flowless.load(service(folder, authority), env={"DSN": dsn}).invoke("f")


@pytest.mark.parametrize(
    ("host", "trusted", "remedy"),
    [
        (NAME, False, '"caFile"'),
        ("other.invalid", True, "connect by the name"),
        (RDS, False, "global-bundle.pem"),
    ],
)
def test_a_certificate_that_proves_nothing_is_refused(tmp_path, server, certificate, host, trusted, remedy):
    error = ask(tmp_path, dsn(server, host), trusted and certificate).run.error
    assert (remedy in error.text, error.kind) == (True, "logical"), error.text


def test_a_remote_server_without_tls_is_refused(tmp_path):
    plain = Database()
    assert "sslmode=disable" in ask(tmp_path, dsn(plain)).run.error.text
    assert ask(tmp_path, dsn(plain, more="sslmode=disable")).body == {"ssl": False}


def test_a_full_server_that_takes_only_tls_is_worth_a_retry(tmp_path, server):
    with psycopg.connect(dsn(server), autocommit=True) as connection:
        rules = Path(connection.execute("SHOW hba_file").fetchone()[0])
        rules.write_text("hostssl all busy all trust\nhost all app all scram-sha-256\n")
        connection.execute(
            "CREATE ROLE busy LOGIN CONNECTION LIMIT 0; SELECT pg_reload_conf(), pg_sleep(0.1)"
        )
    # In this mode too, libpq reports an attempt with TLS and one without.
    full, unknown = (
        ask(tmp_path, dsn(server, more=f"sslmode=allow user={user}")).run.error
        for user in ("busy", "stranger")
    )
    assert "too many connections" in full.text and "no pg_hba.conf entry" in full.text
    assert (full.kind, unknown.kind) == ("intermittent", "logical")


def test_a_host_from_the_environment_is_remote_too(tmp_path, server, monkeypatch):
    monkeypatch.setenv("PGHOST", NAME)
    assert "caFile" in ask(tmp_path, dsn(server).removeprefix(f"host={NAME}")).run.error.text


def test_loopback_a_stated_mode_and_a_trusted_authority_connect(tmp_path, server, certificate, monkeypatch):
    results = [
        ask(tmp_path, dsn(server, "localhost")),
        ask(tmp_path, dsn(server, more="sslmode=require")),
        ask(tmp_path, dsn(server, more=f"sslrootcert={certificate}")),
        ask(tmp_path, dsn(server), certificate),
    ]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    results += [
        ask(tmp_path, dsn(server, more=more)) for more in ("", "sslrootcert=system", "sslmode=verify-full")
    ]
    assert [result.body for result in results] == [{"ssl": True}] * 7


def test_validate_helps_with_rds_and_a_wrong_file(tmp_path):
    [notice] = compile_service(service(tmp_path), env={"DSN": f"postgres://app@{RDS}/shop"}).notices
    assert (notice.at.line, "caFile: global-bundle.pem" in notice.message) == (3, True)
    [problem] = problems_of(write_service(tmp_path, FLOWS % "flows.yaml"), env={"DSN": "host=localhost"})
    assert "holds no certificate" in problem


def test_an_included_connector_finds_its_file_beside_it(tmp_path, server, certificate):
    service(tmp_path / "common", certificate)
    (tmp_path / "common/flows.yaml").write_text((FLOWS % "ca.pem").replace("\naws:", "\n#"))
    shop = write_service(tmp_path / "shop", 'include: [../common]\naws: {events: {level: "off"}}')
    assert flowless.load(shop, env={"DSN": dsn(server)}).invoke("f").body == {"ssl": True}
    cli("build", shop, "--out", tmp_path / "out").ok()
    with LambdaFunction.from_build(tmp_path / "out", "f", {"DSN": dsn(server)}) as function:
        assert function.invoke(http_event("GET", "/f")).response["statusCode"] == 200


def test_the_zip_trusts_its_own_file_or_else_the_systems(tmp_path, server, certificate):
    def status(name, **env):
        with LambdaFunction.from_build(tmp_path / name / "out", "f", {"DSN": dsn(server), **env}) as function:
            return function.invoke(http_event("GET", "/f")).response["statusCode"]

    for name, authority in (("own", certificate), ("system", None)):
        cli("build", service(tmp_path / name, authority), "--out", tmp_path / name / "out").ok()
    assert [status("own"), status("system"), status("system", SSL_CERT_FILE=str(certificate))] == [
        200,
        500,
        200,
    ]
