"""The plans of the Kafka connector, source and block."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from flowless.components.kafka.kafka_publish import TOPIC, TOPIC_RULE
from flowless.plugin.planning import Function, Site, Struct, Use, names, plan_record_decoder

_CLUSTER_ARN = r"arn:[\w-]+:kafka:[\w-]+:\d{12}:cluster/[\w-]+/[\w-]+"
_SECRET_ARN = r"arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:[\w/+=.@!-]+-[A-Za-z0-9]{6}"
_GROUP = r"[A-Za-z0-9/:_+=.@-]{1,200}"
_ACCESS_TYPES = {
    "plain": "BASIC_AUTH",
    "scram-sha-256": "SASL_SCRAM_256_AUTH",
    "scram-sha-512": "SASL_SCRAM_512_AUTH",
    "mtls": "CLIENT_CERTIFICATE_TLS_AUTH",
}
_NETWORK = (
    *("CreateNetworkInterface", "DeleteNetworkInterface", "DescribeNetworkInterfaces"),
    *("DescribeSecurityGroups", "DescribeSubnets", "DescribeVpcs"),
)
RECORDS_AT_ONCE = 10
_LONGEST_FUNCTION = 840
"""Lambda's limit for a function behind a Kafka mapping."""


def plan_connector(
    site: Site, *, brokers: Sequence[str] | None, cluster_arn: str, root_ca_secret_arn: str, tls: bool
) -> None:
    settings = site.settings
    kind, secret = _auth_of(settings)
    if bool(brokers) == bool(cluster_arn):
        site.problem('a kafka connector needs either "brokers" or "clusterArn"')
    if not all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*:\d{1,5}", each) for each in _brokers(settings)):
        site.problem("each broker is written as host:port", "brokers")
    if cluster_arn:
        if not re.fullmatch(_CLUSTER_ARN, cluster_arn):
            site.problem("this must be like arn:aws:kafka:REGION:ACCOUNT:cluster/NAME/ID", "clusterArn")
        if kind in ("plain", "scram-sha-256"):
            site.problem("MSK takes iam, scram-sha-512 or mtls", "auth", "type")
        if root_ca_secret_arn:
            site.problem("MSK's brokers have public certificates, so leave this out", "rootCaSecretArn")
    elif kind == "iam":
        site.problem('iam is for MSK, so it needs "clusterArn"', "auth", "type")
    if kind and bool(secret) == (kind == "iam"):
        site.problem(f'{kind} {"takes no" if secret else "needs a"} "secretArn"', "auth")
    if not tls and (kind in ("iam", "plain", "mtls") or root_ca_secret_arn):
        site.problem("this way of signing in needs TLS", "tls")
    for arn, keys in ((secret, ("auth", "secretArn")), (root_ca_secret_arn, ("rootCaSecretArn",))):
        if arn and not re.fullmatch(_SECRET_ARN, arn):
            site.problem("this must be a secret's whole ARN, with the six characters at its end", *keys)
        elif arn:
            site.grant(["secretsmanager:GetSecretValue"], [arn])


def plan_publish(site: Site, *, connector: Use) -> None:
    cluster, topic = connector.settings, site.settings.topic
    site.require_extra("kafka", "confluent_kafka", "confluent-kafka")
    if topic.is_constant and not re.fullmatch(TOPIC, str(topic.constant)):
        site.problem(TOPIC_RULE, "topic")
    if not (arn := cluster.cluster_arn):
        return
    _grant_finding_brokers(site)
    if not site.function.aws.vpc:
        text = f'flow "{site.function.name}" publishes to MSK, so it needs aws.vpc to reach the brokers'
        site.needs.local_only.append((site.use.at, text))
    if _auth_of(cluster)[0] == "iam":
        site.require_extra("kafka", "aws_msk_iam_sasl_signer", "aws-msk-iam-sasl-signer-python")
        _grant_data(site, arn, "Connect", "WriteDataIdempotently")
        written = _within(arn, "topic", topic.constant if topic.is_constant else "*")
        _grant_data(site, written, "DescribeTopic", "WriteData")


def plan_source(site: Site, *, connector: Use, topic: str, timeout: float, start_at: str) -> None:
    settings, function = site.settings, site.function
    cluster, batch, group = connector.settings, settings.batch, group_of(function)
    plan_record_decoder(site, "the record")
    site.needs.guarded.update(kafkaHeaders="headers", kafkaRecords="headers")
    if not re.fullmatch(TOPIC, topic):
        site.problem(TOPIC_RULE, "topic")
    elif len(topic) < 2 or topic.startswith("."):
        site.problem("Lambda reads no topic whose name has one character or starts with a dot", "topic")
    if not re.fullmatch(_GROUP, group):
        site.problem("Lambda takes a group of up to 200 letters, digits and /:_+=.@-", "groupId")
    for other in site.service.functions.values():
        if other is function:
            break
        if other.flow.source and other.flow.source.type == "kafka" and group_of(other) == group:
            site.problem(f'flow "{other.name}" has this group, and Lambda needs one for each', "groupId")
    site.provide_for_stage(group_id=group)
    if (function.aws.timeout or 0) > _LONGEST_FUNCTION:
        site.problem("with a kafka source, aws.timeout can be 14m at most")
    site.consume_records(timeout, batch=bool(batch))
    if batch:
        # It records where the batch ends.
        site.count_calls("dynamodb:UpdateItem")

    mapping: dict[str, Any] = {
        "FunctionName": site.function_name,
        "Topics": [topic],
        "StartingPosition": "TRIM_HORIZON" if start_at == "earliest" else "LATEST",
        "BatchSize": batch.size if batch else RECORDS_AT_ONCE,
    }
    if batch and batch.period is not None:
        mapping["MaximumBatchingWindowInSeconds"] = math.ceil(batch.period)
    kind, secret = _auth_of(cluster)
    access = [(_ACCESS_TYPES.get(kind), secret), ("SERVER_ROOT_CA_CERTIFICATE", cluster.root_ca_secret_arn)]
    if arn := cluster.cluster_arn:
        mapping["EventSourceArn"] = arn
        mapping["AmazonManagedKafkaEventSourceConfig"] = {"ConsumerGroupId": group}
        _grant_msk_reading(site, arn, kind, group)
    else:
        # Lambda takes ten, and any one of them leads to the rest.
        servers = list(dict.fromkeys(_brokers(cluster)))[:10]
        mapping["SelfManagedEventSource"] = {"Endpoints": {"KafkaBootstrapServers": servers}}
        mapping["SelfManagedKafkaEventSourceConfig"] = {"ConsumerGroupId": group}
        if vpc := function.aws.vpc:
            access += [("VPC_SUBNET", _prefixed("subnet:", each)) for each in vpc.subnets]
            access += [
                ("VPC_SECURITY_GROUP", _prefixed("security_group:", each)) for each in vpc.security_groups
            ]
        elif not secret:
            text = 'Lambda reads from brokers only with "auth" on their connector, or through aws.vpc'
            site.needs.local_only.append((site.use.at, text))
    if arn or function.aws.vpc:
        # Lambda's pollers join the brokers' network with this role. These actions cannot name a resource.
        site.grant([f"ec2:{action}" for action in _NETWORK], ["*"])
    if configurations := [{"Type": type, "URI": uri} for type, uri in access if uri]:
        mapping["SourceAccessConfigurations"] = configurations
    site.resource("KafkaMapping", "AWS::Lambda::EventSourceMapping", mapping)


def group_of(function: Function) -> str:
    assert function.flow.source
    settings, service = function.flow.source.settings, function.service
    topic = settings.given.get("topic", "")
    return settings.group_id or names.consumer_group(service.name, service.stage, function.name, topic)


def _grant_msk_reading(site: Site, arn: str, kind: str, group: str) -> None:
    site.grant(["kafka:DescribeCluster", "kafka:DescribeClusterV2"], [arn])
    _grant_finding_brokers(site)
    if kind == "scram-sha-512":
        site.grant(["kafka:ListScramSecrets"], [arn])
    if kind == "iam":
        _grant_data(site, arn, "Connect", "DescribeClusterDynamicConfiguration")
        _grant_data(site, _within(arn, "topic", site.settings.topic), "DescribeTopic", "ReadData")
        _grant_data(site, _within(arn, "group", group), "AlterGroup", "DescribeGroup")


def _grant_finding_brokers(site: Site) -> None:
    # IAM lists no resource type for this action. It tells only the brokers' addresses.
    site.grant(["kafka:GetBootstrapBrokers"], ["*"])


def _grant_data(site: Site, arn: str, *actions: str) -> None:
    site.grant([f"kafka-cluster:{action}" for action in actions], [arn])


def _within(cluster_arn: str, kind: str, name: str) -> str:
    return f"{cluster_arn.replace(':cluster/', f':{kind}/')}/{name}"


def _auth_of(cluster: Struct) -> tuple[str, str]:
    return (cluster.auth.type, cluster.auth.secret_arn) if cluster.auth else ("", "")


def _brokers(cluster: Struct) -> list[str]:
    return [broker.strip() for entry in cluster.brokers or () for broker in entry.split(",")]


def _prefixed(prefix: str, id: Any) -> Any:
    return prefix + id if isinstance(id, str) else {"Fn::Join": ["", [prefix, id]]}
