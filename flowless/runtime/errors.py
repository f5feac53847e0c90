"""The ways in which a run can go wrong."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

LOGICAL = "logical"
INTERMITTENT = "intermittent"


def is_passing_status(status: int | None) -> bool:
    """Whether a request that was refused with this HTTP status may succeed later."""
    return status is not None and (status in (408, 429) or status >= 500)


class FlowError(Exception):
    """A block failed. Error chains catch it.

    A logical error would happen again on the same message; an intermittent one may pass.
    The text can quote data, so process events carry only `code` and `origin`.
    """

    code = "error"
    attempts = 0
    """Those of a `retry` that has given up. Nothing tries such a failure again."""
    repeats = ""
    """Set by `fail`: "all" if it is the error that is being handled, and "blame" if it has its own text."""
    body: object = None
    """What another service answered. Only `vars.error` gets it."""
    is_wait = False
    """The message only has to wait its turn, so its queue does not count this as an attempt."""

    def __init__(
        self,
        text: str,
        *,
        kind: str = LOGICAL,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(text)
        self.text = text
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.block = ""
        """The label of the outermost block that the error has left so far."""
        self.origin = ""
        """`flow:node` of the block that failed first."""

    def __str__(self) -> str:
        return self.text

    @property
    def is_final(self) -> bool:
        return self.kind == LOGICAL or self.attempts > 0

    def after(self, handled: FlowError, context: str) -> None:
        """For an error that has left the chain which was handling another."""
        if self.repeats:
            self.block, self.origin = handled.block, handled.origin
        if self.repeats == "all":
            self.text, self.is_wait = handled.text, handled.is_wait
        else:
            self.within(context)
        # A chain further out is handling another error, unless this chain's was a repeat of that one.
        self.repeats = handled.repeats if self.repeats and handled is not self else ""

    def within(self, context: str) -> FlowError:
        """Prefix the text with where it happened, and return the error to raise again."""
        self.text = f"{context}: {self.text}"
        return self


class EvaluationError(FlowError):
    """An expression could not be evaluated on its data."""

    code = "expression"


class Cancelled(FlowError):
    """Another branch of the same fork failed."""

    code = "cancelled"


class Interrupt(BaseException):
    """Ends a run at once, past every error chain. `outcome` is reported in `proc.finish`."""

    outcome = "cancel"
    origin = ""
    """`flow:node` of the innermost block that was running."""


class Timeout(Interrupt):
    """The run reached its deadline."""

    outcome = "timeout"


class Abort(Interrupt):
    """Fails the run with an error that no error chain may catch."""

    outcome = "error"

    def __init__(self, error: FlowError) -> None:
        self.error = error


class Suspend(Interrupt):
    """Ends the run, whose message goes on in a later one. It is raised so that no block can swallow it."""

    def __init__(
        self, outcome: str, until: float = 0, store: Callable[[], None] | None = None, *, goes_on: bool = True
    ) -> None:
        self.outcome = outcome
        self.goes_on = goes_on
        """False where nothing is left to do, as after a split with no elements."""
        self.until = until
        self.store = store
        """Called once the run has left every block."""


class StateError(Exception):
    """A call to the service's table failed. Inside a block, `error` is that block's failure.

    Anywhere else it is no verdict on the message, which is tried again. So this is not a FlowError.
    """

    def __init__(self, error: FlowError) -> None:
        super().__init__(error.text)
        self.error = error
