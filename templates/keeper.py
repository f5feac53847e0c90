"""The Lambda entry point of the function that keeps a stack's dead letters."""

from flowless.runtime.queues.keeper import handle

handler = handle
