"""A generated module, wired to the place where it runs."""

from __future__ import annotations

import os
import time
from contextlib import nullcontext

from flowless.runtime.env import redactor, without_secrets
from flowless.runtime.logs import Logger
from flowless.runtime.run import REPORTING_SECONDS, Invocation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from types import ModuleType
    from typing import Any, Protocol

    from flowless.runtime.aws.clients import Aws
    from flowless.runtime.config import Config
    from flowless.runtime.continuation import Continuation
    from flowless.runtime.definitions import Key, Place
    from flowless.runtime.engine import Flow, Node, Step
    from flowless.runtime.errors import FlowError
    from flowless.runtime.message import Message
    from flowless.runtime.queues.own import OwnQueue
    from flowless.runtime.run import Run, Trigger
    from flowless.runtime.templates import Templates
    from flowless.runtime.waiting import Waits

    WaitStore = Callable[[Continuation, dict[str, Any], Invocation], None]

    class Clock(Protocol):
        def time(self) -> float: ...
        def time_ns(self) -> int: ...
        def sleep(self, seconds: float, /) -> None: ...

    class Watchdog(Protocol):
        """Raises Timeout in the calling thread when the seconds have passed."""

        def arm(self, seconds: float) -> None: ...
        def disarm(self) -> None: ...

    class Post(Protocol):
        """What a local host does in place of the rest of the world."""

        def sending(self, kind: str, subject: str, message: Message, place: Place) -> bool:
            """Record a send, and say whether to make it."""

        def skipping(self, message: Message, seconds: float) -> bool:
            """Skip a wait that would be deferred, had the run come from its source. Says whether it did."""

        def waiting(self, message: Message, seconds: float) -> None:
            """Let consumers run, or else let this much time pass."""


DIRECT = "flowless.invoke"
"""The key of an event that runs the flow without its source."""

MAX_PAYLOAD_BYTES = 6 * 1024 * 1024
"""Lambda's limit on an event, and on a result."""


class Host:
    """One function: what its blocks share. A parameter of this type is supplied by the compiler.

    Lambda and local runs each have a subclass, which supplies AWS and takes the runs' traces.
    """

    event_level = "off"
    local = False
    """Whether this is a run on the user's machine."""
    aws_at: Callable[[str], Aws]
    """Only in local runs: clients with dummy credentials for the stand-in at this URL."""
    post: Post | None = None
    overlaps = True
    """Whether the messages of a batch may overlap. In a test they do not, so that it can be repeated."""
    shield: AbstractContextManager[None] = nullcontext()
    """Inside it, a local run's timeout waits. In Lambda the alarm looks for such places: see `fragile`."""
    folder = os.environ.get("LAMBDA_TASK_ROOT", ".")
    """Where the project's files are: the service's folder, or the bundle's."""
    flow: Flow
    waits: Waits
    """Only in a function with a block that can wait."""
    templates: Templates
    """Only in a function that renders one."""
    record_request: Callable[[str, Any], None] | None = None
    """Only under `flowless dev`: shows a call in the inspector, which sees HTTP and AWS calls by itself."""
    mark_credentials: Callable[[Message], None] | None = None
    """Set by a source whose variables can be credentials, so that a direct run hides the same ones."""

    def __init__(
        self,
        module: ModuleType,
        env: dict[str, str],
        watchdog: Watchdog,
        write_log: Callable[[str], object],
        clock: Clock = time,
    ) -> None:
        self.module = module
        self.config: Config = module.CONFIG
        self.service = self.config["service"]
        self.guarded = self.config.get("guarded", {})
        """The variables that hold `headers` or a `cursor`, whose credentials only a wait may store."""
        self.watchdog = watchdog
        self.clock = clock
        self.write_log = write_log
        self.env = env
        self.logger = Logger(self, write_log)
        self.wire(env)

    def wire(self, env: dict[str, str]) -> None:
        """Make the flow, its callees and its source from their settings."""
        self.env = env
        self.redact = redactor(self.config["env"], env)
        self.flows: dict[str, Flow] = {}
        self.nodes: list[Node] = []
        self.own_queue: OwnQueue | None = None
        """Set by whatever in the flow sends work to itself."""
        self.starting: list[Step] = []
        """Called with the message as each run starts, to add to its `on_end`. A halt ends the run there."""
        self.request_checks: dict[str, Callable[[Any, Message], None]] = {}
        """What blocks have their source do with an event before it accepts that, by `Place.origin`."""
        self.wait_stores: dict[Key, WaitStore] = {}
        """By block, the function that stores a waiting message, where the internal queue does not."""
        try:
            self.trigger: Trigger | None = self.module.wire(self)
        except Exception as error:
            raise without_secrets(error, self.redact) from None
        self.flow = self.flows[self.config["flow"]]

    @property
    def aws(self) -> Aws:
        raise NotImplementedError

    def check_rotation(self, refusal: FlowError) -> None:
        """For when a server refuses a secret. If that has been rotated, the error becomes intermittent."""

    @property
    def api_url(self) -> str:
        """Where the service's HTTP API is. The plan sets `site.needs.routes.needs_url`."""
        return os.environ["FLOWLESS_API_URL"]

    def begin(self, run: Run) -> None:
        """Called as a run starts."""

    def end(self, run: Run) -> None:
        """Called when a run has its outcome."""

    def handle(self, event: Any, context: Any) -> Any:
        """The Lambda handler."""
        seconds = context.get_remaining_time_in_millis() / 1000 - REPORTING_SECONDS
        invocation = Invocation(self, context.aws_request_id, self.clock.time() + seconds)
        if self.own_queue and self.own_queue.owns(event):
            return self.own_queue.consume(event, invocation)
        if self.trigger is None or (type(event) is dict and DIRECT in event):
            from flowless.runtime.direct import invoke_directly

            return invoke_directly(event, invocation)
        return self.trigger(event, invocation)
