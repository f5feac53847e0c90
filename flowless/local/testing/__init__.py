"""Reads and runs `*_test.yaml` suites."""
