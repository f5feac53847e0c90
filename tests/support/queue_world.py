"""Services that run together over local queues, with every run and log line kept."""

import json
from contextvars import ContextVar
from functools import partial

from flowless.compiler.compile import compile_service
from flowless.local.clock import SkippingClock
from flowless.local.host import LocalHost
from flowless.local.world import World
from flowless.runtime import direct
from tests.support.aws_calls import refused
from tests.support.roles import denials

_calling = ContextVar("calling", default=None)


class Crash(BaseException):
    """The function dies. Nothing in it can catch this."""


class MortalHost(LocalHost):
    def call(self, event):
        outer = _calling.set(self.function)
        try:
            return super().call(event)
        except Crash:
            raise RuntimeError("the function died") from None
        finally:
            _calling.reset(outer)


class QueueWorld(World):
    def __init__(self, *folders, frozen=False):
        super().__init__([compile_service(folder) for folder in folders], SkippingClock(frozen=frozen))
        self.runs, self.lines, self.starts = [], [], []
        self.on_run = self._note
        self.write_log = self.lines.append
        self.make_host = lambda function: MortalHost(function, self)
        self.denied = []
        """What its functions have tried that their roles do not allow."""

    @property
    def account(self):
        account = super().account
        if "answer" not in vars(account):
            account.answer = partial(self._answer, account.answer)
        return account

    def _answer(self, answer, call, over_http):
        if (function := _calling.get()) and (found := denials(function, call)):
            self.denied += found
            raise refused(call, "AccessDenied", 403)
        return answer(call, over_http)

    def close(self):
        super().close()
        assert not self.denied

    def _note(self, run):
        self.runs.append(run)
        self.starts.append((run.invocation.host.flow.name, run.message.body, self.clock.time()))

    def function(self, flow):
        return next(service.functions[flow] for service in self.services if flow in service.functions)

    def run(self, flow, body=None, vars=None, timeout=30):
        """One run, without its source. What it sends stays in the queues."""
        return direct.run_request(
            direct.request(body, vars), self.host(self.function(flow)).invocation(timeout)
        )

    def runs_of(self, flow):
        return [run for run in self.runs if run.invocation.host.flow.name == flow]

    def inputs_of(self, flow):
        return [body for name, body, _ in self.starts if name == flow]

    def times_of(self, flow):
        return [at for name, _, at in self.starts if name == flow]

    def queue_of(self, flow):
        return self.function(flow).needs.queues.consumes[0]

    def receive(self, flow):
        """A batch of the flow's queue, as Lambda's records."""
        return self.account.queues.take(self.queue_of(flow), 60)

    def handle(self, flow, *records):
        """Call the function, and give the ids of the records that it did not finish."""
        response = self.host(self.function(flow)).call({"Records": list(records)})
        return [failure["itemIdentifier"] for failure in response["batchItemFailures"]]

    def put(self, flow, body, **params):
        """Send as a producer that knows nothing of flowless."""
        text = body if isinstance(body, str) else json.dumps(body)
        url = self.aws.queue_url(self.queue_of(flow).name)
        self.aws.client("sqs").send_message(QueueUrl=url, MessageBody=text, **params)

    def is_empty(self):
        return not any(depth.waiting + depth.in_flight + depth.delayed for depth in self.depths())
