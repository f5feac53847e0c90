import contextlib

import pytest

from tests.support.aws_stub import Stub
from tests.support.web import Api, client, http_flow, payload, rest


@pytest.fixture
def server():
    """Starts a server that gives these answers in turn, and the last one from then on."""
    with contextlib.ExitStack() as stack:

        def start(*answers, **options):
            def answer(request):
                given = answers[min(len(stub.requests), len(answers)) - 1]
                return given(request) if callable(given) else given

            stub = stack.enter_context(Stub(answer, **options))
            return stub

        yield start


@pytest.fixture
def calling(tmp_path):
    """A flow that runs the block, and answers with its body and variables or with its error."""

    def make(url, block=None, **settings):
        flow = http_flow(
            block or rest(path="/x"),
            payload('{"body": body, "vars": vars}'),
            error=[payload('{"error": vars.error, "vars": vars}')],
        )
        api = Api(tmp_path, flow, connectors=client(url, **settings))

        def call(body=b""):
            return api("POST", "/f", body).json()

        call.clock = api.world.clock
        return call

    return make
