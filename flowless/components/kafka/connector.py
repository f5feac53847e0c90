from __future__ import annotations

from flowless.plugin import Connector, Host, Setting, Settings, connector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

LOCAL_BROKERS = "127.0.0.1:9092"


class Auth(Settings):
    """type: `iam` is for MSK, which also takes `scram-sha-512` and `mtls`.
    secretArn: The whole ARN of a Secrets Manager secret, in the form that Lambda reads: `username` and
        `password`, or for `mtls`, `certificate`, `privateKey` and perhaps `privateKeyPassword`.
    """

    type: Annotated[Literal["iam", "plain", "scram-sha-256", "scram-sha-512", "mtls"], Setting(fixed=True)]
    secret_arn: Annotated[str, Setting(fixed=True, arn="secretsmanager:secret:*-suffix")] = ""


@connector("kafka", plan="flowless.components.kafka.plan:plan_connector")
class Kafka(Connector):
    """A Kafka cluster: Amazon MSK, or any other.

    ```yaml
    connectors:
      - name: cluster
        type: kafka
        settings:
          brokers: ["b1.example.com:9092"]
          auth: {type: scram-sha-512, secretArn: "${KAFKA_SECRET_ARN}"}
    ```

    With MSK, a source uses the cluster's own network, and `kafka-publish` needs `aws.vpc`. Any other cluster
    is reached through `aws.vpc` if that is set, and otherwise over the internet, where a source needs `auth`.
    The brokers' VPC needs a route to Lambda, STS and Secrets Manager. A function in a VPC needs one to
    DynamoDB, SQS and S3.

    The role is granted the named secrets and, with `iam`, the cluster, the group and the topic. A computed
    topic is granted all of the cluster's topics. `kafka:GetBootstrapBrokers` is granted on `*`, since IAM
    lists no resource for it. If a secret has a KMS key of your own, as MSK's SCRAM secrets always do, add
    `kms:Decrypt` under `aws.permissions`.

    brokers: Each as `host:port`. Give these or `clusterArn`.
    clusterArn: An MSK cluster.
    auth: How to sign in. By default, not at all.
    tls: Whether `kafka-publish` encrypts. It then verifies each broker's certificate and host name.
    rootCaSecretArn: A Secrets Manager secret whose `certificate` is the brokers' private authority.
    localBrokers: What local runs use in place of all the above, in plain text and without signing in.
    """

    def __init__(
        self,
        host: Host,
        brokers: Annotated[
            list[Annotated[str, Setting(fixed=True)]] | None, Setting(fixed=True, least=1)
        ] = None,
        cluster_arn: Annotated[str, Setting(fixed=True, arn="kafka:cluster/*/*")] = "",
        auth: Auth | None = None,
        tls: Annotated[bool, Setting(fixed=True)] = True,
        root_ca_secret_arn: Annotated[str, Setting(fixed=True, arn="secretsmanager:secret:*-suffix")] = "",
        local_brokers: Annotated[str, Setting(least=1)] = LOCAL_BROKERS,
    ) -> None:
        self.host = host
        self.brokers = brokers
        self.cluster_arn = cluster_arn
        self.auth = auth
        self.tls = tls
        self.root_ca_secret_arn = root_ca_secret_arn
        self.local_brokers = local_brokers
        self.publisher: Any = None
        """Set by the first `kafka-publish`, so that a source's bundle holds no client."""
