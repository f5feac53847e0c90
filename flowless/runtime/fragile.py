"""Keeps a run's timeout, which can come anywhere, from leaving the function stuck."""

from __future__ import annotations

from _thread import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

# awscrt discards an exception in a callback, and its caller then waits for ever for the signature.
# A condition can be left locked, and one guards the connections of each boto3 client.
# On Python 3.14 any lock can, and no thread could start again without the one in `Thread.start`.
_FUNCTIONS = ("aws_sign_request", "Condition.__enter__", "Condition.__exit__", "Thread.start")


def is_fragile(frame: FrameType | None) -> bool:
    """Whether a thread with this innermost frame is in a place where its timeout must wait a moment."""
    while frame and frame.f_code.co_qualname not in _FUNCTIONS:
        frame = frame.f_back
    return frame is not None


class Lock(RLock):  # type: ignore[misc]
    """For `with`, around what outlasts a run. It is re-entrant.

    On Python 3.14, a thread whose time runs out while it waits for a plain lock keeps that lock for ever.
    """

    def __enter__(self) -> bool:  # type: ignore[override]
        try:
            return self.acquire()
        except BaseException:
            try:  # noqa: SIM105 (the timeout could land in the call of suppress)
                self.release()
            except RuntimeError:
                pass
            raise
