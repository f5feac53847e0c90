"""How a deployed `kafka-publish` signs in. No broker here can check a login, so this goes as far as a server can."""

import json
import socket
import ssl
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer

from flowless.components.kafka.access import client_config
from flowless.components.kafka.connector import Auth, Kafka
from flowless.runtime.aws.clients import Aws
from flowless.runtime.errors import FlowError
from tests.support.aws_stub import Stub, loopback_certificate
from tests.support.environment import ACCOUNT, REGION, free_port

SECRET = f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:kafka-Ab12Cd"
CLUSTER = f"arn:aws:kafka:{REGION}:{ACCOUNT}:cluster/shop/1a2b-3"


def config_of(answer, **settings):
    with Stub(lambda request: (200, {}, json.dumps(answer))) as stub:
        aws = Aws(REGION, ACCOUNT, endpoint_url=stub.url)
        return client_config(Kafka(SimpleNamespace(local=False, aws=aws), **settings)) | {"log_level": 0}


def test_mtls_trusts_the_private_authority_and_shows_its_certificate(tmp_path):
    pem = loopback_certificate(tmp_path)
    secret = {"certificate": pem.read_text(), "privateKey": pem.with_suffix(".key").read_text()}
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    tls.load_cert_chain(pem, pem.with_suffix(".key"))
    tls.verify_mode, tls.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        config = config_of(
            {"SecretString": json.dumps(secret)},
            brokers=[f"127.0.0.1:{server.getsockname()[1]}"],
            auth=Auth(type="mtls", secret_arn=SECRET),
            root_ca_secret_arn=SECRET,
        )
        producer = Producer(config)
        with tls.wrap_socket(server.accept()[0], server_side=True) as peer:
            assert peer.getpeercert()["subject"] == ((("commonName", "loopback"),),)
            assert b"rdkafka" in peer.recv(1000)
        del producer


@pytest.mark.parametrize(("host", "trusted"), [(None, False), ("other.invalid", True)])
def test_a_broker_whose_certificate_proves_nothing_is_refused(tmp_path, host, trusted):
    pem = loopback_certificate(tmp_path, host)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem, pem.with_suffix(".key"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        config = config_of(
            {"SecretString": json.dumps({"certificate": pem.read_text()})},
            brokers=[f"127.0.0.1:{server.getsockname()[1]}"],
            root_ca_secret_arn=SECRET * trusted,
        )
        producer = Producer(config)
        with pytest.raises(ssl.SSLError, match=r"unknown ca|bad certificate"):
            tls.wrap_socket(server.accept()[0], server_side=True)
        del producer


@pytest.mark.parametrize("kind", ["plain", "scram-sha-256", "scram-sha-512"])
@pytest.mark.slow
def test_a_password_comes_from_its_secret(kind):
    settings = {"brokers": [f"127.0.0.1:{free_port()}"], "auth": Auth(type=kind, secret_arn=SECRET)}
    config = config_of({"SecretString": '{"username": "u", "password": "p"}'}, **settings)
    assert (config["security.protocol"], config["sasl.username"], config["sasl.password"]) == (
        "SASL_SSL",
        "u",
        "p",
    )
    Producer(config)
    with pytest.raises(FlowError, match="must be a JSON object with username and password"):
        config_of({"SecretString": "p"}, **settings)


@pytest.mark.slow
def test_iam_finds_its_brokers_and_signs_a_token():
    broker, settings = f"127.0.0.1:{free_port()}", {"cluster_arn": CLUSTER, "auth": Auth(type="iam")}
    config = config_of({"bootstrapBrokerStringSaslIam": broker}, **settings)
    assert (config["bootstrap.servers"], config["security.protocol"]) == (broker, "SASL_SSL")
    # It raises unless its callback gives a token that has not expired.
    Producer(config)
    with pytest.raises(FlowError, match="no BootstrapBrokerStringSaslIam"):
        config_of({"bootstrapBrokerStringTls": broker}, **settings)
