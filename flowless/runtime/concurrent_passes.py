"""Runs the passes of a loop side by side, with the outcome and the events that they would have in order."""

from __future__ import annotations

from _thread import allocate_lock

from flowless.runtime import threads
from flowless.runtime.engine import DROP, TRACED_PASSES, Lane, Passes
from flowless.runtime.errors import FlowError, Timeout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from flowless.runtime.engine import Halt, Loop, TraceEntry
    from flowless.runtime.message import Message


def run_concurrently(
    loop: Loop, message: Message, indexes: Sequence[int], copy_for: Callable[[int], Message], limit: int
) -> list[tuple[Message, Halt]]:
    """Run a pass on `copy_for(index)` for each index, `limit` at once, and give how each ended, in order.

    A pass that fails or stops cancels the later ones, and the earlier ones finish. So the first such pass
    decides: its error is raised, or it is the last of the list.
    """
    passes = _Passes(loop, message, indexes, copy_for)
    try:
        for worker in threads.start([passes.work] * min(limit, len(indexes)), message.run.time_left()):
            worker.result()
    except BaseException:
        passes.abandon()
        raise
    if passes.error:
        raise passes.error
    return passes.ended


class _Pass:
    __slots__ = ("error", "halt", "has_ended", "lane", "message", "trace")

    def __init__(self, message: Message, is_traced: bool) -> None:
        self.message = message
        self.trace: list[TraceEntry] = []
        self.lane = message.lane = Lane(self.trace.append if is_traced else None)
        self.has_ended = False
        self.halt: Halt = None
        self.error: FlowError | None = None


class _Passes:
    def __init__(
        self, loop: Loop, message: Message, indexes: Sequence[int], copy_for: Callable[[int], Message]
    ) -> None:
        self.ended: list[tuple[Message, Halt]] = []
        self.error: FlowError | None = None
        self._loop = loop
        self._lane = message.lane
        self._copy_for = copy_for
        self._waiting: Iterator[tuple[int, int]] = enumerate(indexes)
        self._unreported: dict[int, _Pass] = {}
        self._running: dict[int, Lane] = {}
        self._is_decided = False
        self._path = message.path
        self._loop_id = loop.first_id if message.run.context.ids == 1 else loop.id
        self._reported = message.run.passes.setdefault(loop, Passes())
        self._lock = allocate_lock()

    def work(self) -> None:
        while found := self._take():
            position, index, this = found
            this.message.path = (*self._path, self._loop_id, index)
            try:
                this.halt = self._loop.chain(this.message)
            except FlowError as error:
                this.error = error
            except BaseException as interrupt:
                self._waiting = iter(())
                # At the deadline each of the others gets a Timeout of its own.
                if not isinstance(interrupt, Timeout):
                    self._cancel_after(-1)
                raise
            if this.error or (this.halt and this.halt != DROP):
                self._cancel_after(position)
            self._end(position, this)

    def abandon(self) -> None:
        """The run is ending. Its events close the block at which the first unfinished pass stands."""
        # A worker's timeout may have left the lock held.
        is_locked = self._lock.acquire(timeout=0.1)
        was_decided, self._is_decided, self._waiting = self._is_decided, True, iter(())
        if not was_decided and (first := self._unreported.get(len(self.ended))):
            self._report(first)
        if is_locked:
            self._lock.release()
        for lane in self._lane.branches:
            lane.cancel()

    def _take(self) -> tuple[int, int, _Pass] | None:
        with self._lock:
            if (found := next(self._waiting, None)) is None:
                return None
            position, index = found
            this = self._unreported[position] = _Pass(self._copy_for(index), bool(self._lane.record))
            self._running[position] = this.lane
            self._lane.branches = tuple(self._running.values())
            if self._lane.cancelled:
                this.lane.cancel()
            return position, index, this

    def _cancel_after(self, position: int) -> None:
        with self._lock:
            self._waiting = iter(())
            for other, lane in self._running.items():
                if other > position:
                    lane.cancel()

    def _end(self, position: int, this: _Pass) -> None:
        with self._lock:
            del self._running[position]
            this.has_ended = True
            while (
                not self._is_decided and (first := self._unreported.get(len(self.ended))) and first.has_ended
            ):
                del self._unreported[len(self.ended)]
                self._report(first)
                self.ended.append((first.message, first.halt))
                self.error = first.error
                self._is_decided = bool(first.error or (first.halt and first.halt != DROP))

    def _report(self, this: _Pass) -> None:
        """A node can be open only once in a run's events, so they show one pass after another."""
        if (record := self._lane.record) is None:
            return
        lane, reported = self._lane, self._reported
        entries = [(each[0], lane, *each[2:]) if each[1] is this.lane else each for each in this.trace.copy()]
        reported.count += 1
        if in_full := reported.count <= TRACED_PASSES:
            reported.early += entries
        in_full = in_full or bool(this.error) or not this.has_ended or reported.takes_new_edge(entries)
        self._loop.record_pass(lane, record, self._path, entries, in_full)
