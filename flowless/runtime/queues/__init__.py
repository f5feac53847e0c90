"""Sending to queues and consuming them, without losing a message."""
