"""The Kafka source and producer."""
