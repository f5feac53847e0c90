"""Watching, and breaking, the calls that flows make to AWS."""

from contextlib import contextmanager
from unittest import mock

from botocore.exceptions import ReadTimeoutError

from flowless.local.clients import LocalAws


def intercepting(interceptor):
    """While entered, every call through any local world of this process goes to `interceptor(call, proceed)`."""
    return mock.patch.object(LocalAws, "interceptor", staticmethod(interceptor))


@contextmanager
def recording():
    """Yields the list of calls made while entered."""
    calls = []

    def record(call, proceed):
        calls.append(call)
        return proceed()

    with intercepting(record):
        yield calls


def refused(call, code="ThrottlingException", status=400):
    """For an interceptor to raise: AWS said no, and the client's retries are used up."""
    response = {
        "Error": {"Code": code, "Message": "injected"},
        "ResponseMetadata": {"HTTPStatusCode": status},
    }
    exceptions = call.aws.client(call.service, call.region).exceptions
    return exceptions.from_code(code)(response, call.operation)


def timed_out(call):
    """For an interceptor to raise, before or after `proceed()`: no answer came."""
    return ReadTimeoutError(endpoint_url=call.service)
