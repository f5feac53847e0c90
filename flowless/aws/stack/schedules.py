"""The service's schedules."""

from flowless.aws.stack.builder import Stack


def add(stack: Stack) -> None:
    pass
