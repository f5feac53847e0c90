"""A connector's settings as librdkafka's configuration."""

from __future__ import annotations

import re
import sys
from functools import partial
from importlib import import_module

from flowless.plugin import FlowError, from_json
from flowless.plugin.aws import region_of
from flowless.plugin.http import CONNECTING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.components.kafka.connector import Kafka

_MSK_LISTS = {"iam": "SaslIam", "scram-sha-512": "SaslScram"}


def client_config(cluster: Kafka) -> dict[str, Any]:
    if cluster.host.local:
        for broker in cluster.local_brokers.replace(",", " ").split():
            sys.audit(CONNECTING, re.sub(r"^\w+://|:\d+$", "", broker))
        return {"bootstrap.servers": cluster.local_brokers}
    kind = cluster.auth.type if cluster.auth else ""
    secret_arn = cluster.auth.secret_arn if cluster.auth else ""
    config: dict[str, Any] = {
        "bootstrap.servers": ",".join(cluster.brokers) if cluster.brokers else _msk_brokers(cluster, kind),
        "security.protocol": "SASL_" * (kind not in ("", "mtls")) + ("SSL" if cluster.tls else "PLAINTEXT"),
        # Before version 2, librdkafka accepts a certificate for any host by default.
        "ssl.endpoint.identification.algorithm": "https",
    }
    if kind == "iam":
        region = region_of(cluster.cluster_arn)
        config |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": partial(_iam_token, region)}
    elif kind == "mtls":
        secret = _secret(cluster, secret_arn, "certificate", "privateKey")
        config |= {"ssl.certificate.pem": secret["certificate"], "ssl.key.pem": secret["privateKey"]}
        if password := secret.get("privateKeyPassword"):
            config["ssl.key.password"] = password
    elif kind:
        secret = _secret(cluster, secret_arn, "username", "password")
        config |= {f"sasl.{key}": secret[key] for key in ("username", "password")}
        config["sasl.mechanism"] = kind.upper()
    if cluster.root_ca_secret_arn:
        config["ssl.ca.pem"] = _secret(cluster, cluster.root_ca_secret_arn, "certificate")["certificate"]
    return config


def _msk_brokers(cluster: Kafka, kind: str) -> str:
    msk = cluster.host.aws.client("kafka", region_of(cluster.cluster_arn))
    key = "BootstrapBrokerString" + _MSK_LISTS.get(kind, "Tls" if cluster.tls else "")
    if brokers := msk.get_bootstrap_brokers(ClusterArn=cluster.cluster_arn).get(key):
        return str(brokers)
    raise FlowError(f'the cluster has no {key}; check the connector\'s "auth" and "tls"')


def _secret(cluster: Kafka, arn: str, *keys: str) -> dict[str, str]:
    answer = cluster.host.aws.client("secretsmanager", region_of(arn)).get_secret_value(SecretId=arn)
    try:
        secret = from_json(answer.get("SecretString", ""))
    except ValueError:
        secret = None
    if type(secret) is not dict or not all(type(secret.get(key)) is str for key in keys):
        raise FlowError(f"the secret {arn} must be a JSON object with {' and '.join(keys)}")
    return secret


def _iam_token(region: str, _: str) -> tuple[str, float]:
    # By name, so that only the bundles that sign in by IAM hold the signer.
    signer = import_module("aws_msk_iam_sasl_signer.MSKAuthTokenProvider")
    token, expires_ms = signer.generate_auth_token(region)
    return token, expires_ms / 1000
