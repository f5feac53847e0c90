"""Takes a file from S3's event to the last of its runs, through the function's own queue.

S3's event becomes a `file` task whose id stands for that version, so a repeated event is read once. Its
handler runs the flow for one record after another, and keeps its place as the task's progress. When time is
short, or it has done its share, the task goes on in another invocation. A record that fails or waits becomes
a `record` task, or a dead letter, before the place moves past it.
"""

from __future__ import annotations

from flowless.components.files import version1
from flowless.components.files.globs import matches
from flowless.plugin import DEAD, DEAD_LETTERED, RETRIED, Context, FlowError, Message, Transport
from flowless.plugin.aws import flow_error
from flowless.plugin.content import Records, Unreadable, check_size, whole_body
from flowless.plugin.delivery import Delivery, backoff, report, send_dead_letter
from flowless.plugin.limits import RESERVE
from flowless.plugin.state import blobs, digest
from flowless.plugin.waiting import Continuation, Task, own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.components.files.connector import Files
    from flowless.components.files.stores import Version
    from flowless.plugin import Host, Run
    from flowless.plugin.content import Layout

SAVE_EVERY = 1.0
"""Seconds. After a crash, the records of about this long run again, with the same event ids."""
SHARE_RUNS, SHARE_BYTES = 2000, 8 << 20
"""A function holds each run until its events are out, which may not be before the invocation ends."""
_BATCH_BYTES = 4 << 20
_BAD_IN_A_ROW = 100
"""So many show that the file is not what the flow expects, so it is dead-lettered, not each record."""


class _Record(Transport):
    """A record's first run. It has no queue message until it fails or waits."""

    attempt = 1
    retries = can_defer = True
    has_caller = False
    checkpoint: Continuation | None = None

    def ending_after(self, error: FlowError, run: Run | None) -> str:
        return DEAD if error.is_final else RETRIED

    def save(self, continuation: Continuation) -> None:
        # A copy, since the run goes on.
        self.checkpoint = Continuation(blobs.read_json(blobs.write_json(continuation.content)))


class Intake:
    def __init__(
        self,
        host: Host,
        files: Files,
        pattern: str,
        layout: Layout,
        batch_size: int,
        timeout: float,
        max_bytes: int,
    ) -> None:
        self._host = host
        self._files = files
        self._pattern = pattern
        self._layout = layout
        self._batch_size = batch_size
        self._timeout = timeout
        self._max_bytes = max_bytes
        self._queue = own_queue(host)
        # EventBridge's messages are not tasks, so they have no kind.
        self._queue.on("", self._notice)
        self._queue.on("file", self._read)
        self._queue.on("record", self._run_again)
        self._queue.on("unreadable", _refuse)

    def _notice(self, delivery: Delivery) -> None:
        try:
            event = delivery.message().body
            found = event["detail"]["object"]
            path = found["key"].removeprefix(self._files.prefix)
            version = {"path": path, "size": found["size"], "etag": found["etag"]}
        except (LookupError, TypeError, AttributeError):
            raise FlowError("the message is not S3's event for a new object") from None
        if matches(self._pattern, path):
            version["versionId"] = found.get("version-id")
            config = self._host.config
            moment = found.get("sequencer") or event.get("id")
            version["id"] = digest(config["service"], config["stage"], config["flow"], version, moment)
            task = Task("file", digest(version["id"], "turn", 0), Message(self._host, version))
            self._queue.send([task], delivery.invocation)

    def _read(self, delivery: Delivery) -> None:
        try:
            if self._layout.format == "whole":
                self._read_whole(delivery, delivery.message().body)
            else:
                self._read_records(delivery, delivery.message().body)
        except Exception as error:
            # Anything but a FlowError would be delivered again without counting as an attempt.
            raise flow_error(error) from error.__cause__

    def _read_whole(self, delivery: Delivery, version: Version) -> None:
        path, size = version["path"], version["size"]
        check_size(path, size, self._max_bytes)
        data = self._files.store.read(version, 0, size) if size else b""
        body, is_raw = whole_body(path, data, self._layout.charset)
        self._run(delivery, version, 0, body, is_raw)

    def _read_records(self, delivery: Delivery, version: Version) -> None:
        clock, invocation, progress = self._host.clock, delivery.invocation, delivery.progress
        if not progress.source and "data" in delivery.sys:
            if (place := version1.file_place(delivery, version["id"])) is None:
                return
            progress.source = place
        store = self._files.store
        records = Records(
            version["path"], lambda *span: store.read(version, *span), version["size"], self._layout
        )
        place = progress.source
        if "offset" in place:
            records.offset, records.line = place["offset"], place["line"]
        needed = min(self._timeout + RESERVE, invocation.time_left() / 2)
        saved_at, last_offset = clock.time(), records.offset + SHARE_BYTES
        all_fail = "goesOn" not in place
        for runs, (line, body) in enumerate(self._bodies(delivery, version, records), 1):
            failure = self._run(delivery, version, line, body)
            # Not before the first record: a redrive may bring other settings for the lines above it.
            place.update(offset=records.offset, line=records.line)
            if records.offset >= version["size"]:
                continue
            all_fail = all_fail and failure is not None
            if all_fail and runs == _BAD_IN_A_ROW:
                raise FlowError(f"the first {runs} runs all failed, so the rest is not read: {failure}")
            now = clock.time()
            if invocation.deadline - now < needed or runs >= SHARE_RUNS or records.offset > last_offset:
                delivery.goes_on = place["goesOn"] = True
                return
            if now - saved_at >= SAVE_EVERY:
                delivery.claim.save()
                saved_at = now

    def _bodies(self, delivery: Delivery, version: Version, records: Records) -> Iterator[tuple[int, Any]]:
        """While one is being run, `records` stands just past it."""
        batch: list[Any] = []
        unreadable: list[tuple[int, Unreadable]] = []
        first_line = start = 0
        for line, record in records:
            if type(record) is Unreadable:
                unreadable.append((line, record))
                if len(unreadable) == _BAD_IN_A_ROW:
                    raise _error(version, *unreadable[0]).within(
                        f"{len(unreadable)} records in a row make no sense"
                    )
                continue
            if not batch:
                first_line, start = line, records.offset
            batch.append(record)
            if unreadable or len(batch) >= self._batch_size or records.offset - start > _BATCH_BYTES:
                self._bury_unreadable(delivery, version, unreadable)
                yield first_line, batch if self._batch_size else record
                batch, unreadable = [], []
        self._bury_unreadable(delivery, version, unreadable)
        if batch:
            yield first_line, batch

    def _message(self, version: Version, line: int, body: Any, is_raw: bool = False) -> Message:
        variables = {"filePath": version["path"], "fileLine": line} if line else {"filePath": version["path"]}
        message = Message(self._host, body, variables, digest(version["id"], line), version["id"])
        message.raw = is_raw
        return message

    def _run(
        self, delivery: Delivery, version: Version, line: int, body: Any, is_raw: bool = False
    ) -> FlowError | None:
        """Gives the failure, if it has made the record a dead letter."""
        invocation, record = delivery.invocation, _Record()
        context = Context().update({"ids": delivery.context.ids})
        message = self._message(version, line, body, is_raw)
        run = invocation.run(message, delivery.time_to_run(self._timeout), record, context)
        error, deferred = run.failure, run.deferred
        # Large bodies would pile up until the collector came by.
        run.untie()
        if error is None and deferred is None:
            return None
        message, sys = self._message(version, line, body, is_raw), {"ids": context.ids}
        task = Task("record", message.event_id, message, sys=sys)
        if continuation := record.checkpoint if error else deferred:
            task = Task.resuming(self._host, task.id, continuation, sys, "record")
        if progress := run.progress.to_json():
            task.more["progress"] = progress
        if error and run.ending == DEAD:
            task.more["progress"] = {**progress, "counters": {}}
            self._bury(delivery, task, error.within(_place(message)))
            return error
        if error:
            task.delay = max(backoff(1), error.retry_after or 0)
        self._queue.send([task], invocation)
        return None

    def _run_again(self, delivery: Delivery) -> Run | None:
        run = delivery.run(timeout=self._timeout)
        if run and (error := run.failure):
            error.within(_place(delivery.message()))
        return run

    def _bury_unreadable(
        self, delivery: Delivery, version: Version, found: list[tuple[int, Unreadable]]
    ) -> None:
        for line, record in found:
            error, message = _error(version, line, record), self._message(version, line, record.text)
            self._bury(
                delivery, Task("unreadable", message.event_id, message, sys={"data": error.text}), error
            )

    def _bury(self, delivery: Delivery, task: Task, error: FlowError) -> None:
        """Make a dead letter of a task that was never sent, so that its run is not repeated first."""
        body = task.pack()
        as_received = Delivery({**delivery.record, "body": body}, delivery.queue, delivery.invocation)
        send_dead_letter(as_received, error, error.attempts or 1)
        report(as_received, DEAD_LETTERED, error)


def _place(message: Message) -> str:
    return ":".join(str(message.vars[name]) for name in ("filePath", "fileLine") if name in message.vars)


def _error(version: Version, line: int, record: Unreadable) -> FlowError:
    return FlowError(f"{version['path']}:{line}: {record.reason}")


def _refuse(delivery: Delivery) -> None:
    raise FlowError(delivery.sys["data"])
