"""How `retry` and `throttle` wait: by sleeping if that is brief or the only way, else by ending the run.

After a wait that ended the run, the enclosing top-level block starts again, and each block finds its note.
"""

from __future__ import annotations

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.state.pages import page_notes, wait_for_page

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.definitions import Place
    from flowless.runtime.engine import Halt
    from flowless.runtime.message import Message

SHORT = 5
"""Seconds. A shorter sleep costs less than a delivery."""
DEFERRAL = "deferral"
"""In `run.sys`, where the run has a queued message of its own: a `queues.deferral.Deferral`."""


class CannotWait(FlowError):
    """The wait is longer than the run, which cannot be taken up again later."""


def notes_of(message: Message) -> dict[str, Any]:
    """JSON that outlasts a wait. A block keeps its own under `note_key`, until it is done."""
    notes, sys = page_notes(message), message.run.sys
    if notes is None:
        notes = sys[DEFERRAL].notes if DEFERRAL in sys else sys.setdefault("notes", {})
    return notes


def note_key(message: Message, place: Place) -> str:
    return "/".join(map(str, (*message.path, place.flow, place.node)))


def wait(message: Message, until: float, needed: float = 0) -> Halt:
    """Gives None at that time, with `needed` seconds of the run left, or a halt for the block to return.

    Raises CannotWait.
    """
    run, host = message.run, message.host
    seconds = max(until - host.clock.time(), 0)
    if not seconds and not needed:
        return None
    fits = seconds + needed < run.time_left()
    if (seconds >= SHORT or not fits) and _stands_alone(message):
        deferral = run.sys.get(DEFERRAL)
        if page_notes(message) is not None:
            return wait_for_page(message, seconds)
        if deferral and deferral.is_possible:
            return deferral.ask(until)  # type: ignore[no-any-return]
        if host.post and host.post.skipping(message, seconds):
            return None
    if seconds >= run.time_left():
        text = f"a wait of {seconds:.3g}s does not fit in the {max(run.time_left(), 0):.3g}s left of this run"
        raise CannotWait(text, kind=INTERMITTENT, retry_after=seconds)
    run.sleep(seconds, message.lane)
    return None


def _stands_alone(message: Message) -> bool:
    """Starting again inside a fork or a numbered loop would repeat the other branches or passes."""
    passes = sum(type(part) is int for part in message.path)
    return message.lane is message.run.message.lane and passes <= (page_notes(message) is not None)
