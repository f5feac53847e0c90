"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback for as long as its client lives."""

from confluent_kafka import Producer


class Cluster:
    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self.producer.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
