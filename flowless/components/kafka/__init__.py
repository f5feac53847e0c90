"""Consuming from Kafka, and publishing to it."""

DEFINITIONS = {
    ("block", "kafka-publish"): "kafka_publish",
    ("connector", "kafka"): "connector",
    ("source", "kafka"): "source",
}
