"""The places where a run's timeout must wait a moment, since it would leave the function stuck."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

# awscrt discards an exception in a callback, and its caller then waits for ever for the signature.
# A condition can be left locked, and one guards the connections of each boto3 client.
# On Python 3.14 any lock can, and no thread could start again without the one in `Thread.start`.
_FUNCTIONS = ("aws_sign_request", "Condition.__enter__", "Condition.__exit__", "Thread.start")


def is_fragile(frame: FrameType | None) -> bool:
    """Whether a thread with this innermost frame is in such a place."""
    while frame and frame.f_code.co_qualname not in _FUNCTIONS:
        frame = frame.f_back
    return frame is not None
