"""Takes a file from S3's event to the last of its runs, through the function's own queue.

S3's event becomes a `file` task whose id stands for that version, so a repeated event is read once. Its
handler runs the flow for each record, and keeps its place as the task's progress. When time is
short, or it has done its share, the task goes on in another invocation. A record that fails or waits becomes
a `record` task, or a dead letter, before the place moves past it.
With `moveTo`, a `move` task follows the last record.
"""

from __future__ import annotations

from contextlib import closing
from functools import partial

from flowless.components.files import version1
from flowless.components.files.globs import matches
from flowless.components.files.reading import Reader
from flowless.components.files.stores import Changed
from flowless.plugin import DEAD, DEAD_LETTERED, RETRIED, Context, FlowError, Message, Transport
from flowless.plugin.aws import flow_error
from flowless.plugin.concurrency import RunWindow
from flowless.plugin.delivery import Delivery, backoff, report, send_dead_letter
from flowless.plugin.formats import Unreadable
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
    from flowless.plugin.formats import Layout, Records

SAVE_EVERY = 1.0
"""Seconds. After a crash, the records of about this long run again, with the same event ids."""
SHARE_RUNS, SHARE_BYTES = 2000, 8 << 20
"""A function holds each run until its events are out, which may not be before the invocation ends."""
_BATCH_BYTES = 4 << 20
_KEPT_READERS, _KEPT_SECONDS = 8, 600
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


class _Origin:
    """Where a run's body comes from."""

    def __init__(self, version: Version, reader: Reader, records: Records, line: int) -> None:
        self.version = version
        self.is_raw, self.is_whole_file = records.is_raw, reader.is_one_run
        self.variables: dict[str, Any] = {"filePath": version["path"]}
        if records.file.entry:
            self.variables["fileEntry"] = records.file.entry
        if line:
            self.variables["fileLine"] = line
        key = records.key(line)
        self.event_id = digest(version["id"], f"{reader.entry}/{key}" if reader.entry else key)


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
        concurrency: int,
    ) -> None:
        self._host = host
        self._files = files
        self._pattern = pattern
        self._layout = layout
        self._batch_size = batch_size
        self._timeout = timeout
        self._max_bytes = max_bytes
        self._concurrency = concurrency
        self._readers: dict[str, tuple[float, Reader]] = {}
        """Open readers, by file. Without them, each invocation would decompress the file from its start."""
        self._queue = own_queue(host)
        # EventBridge's messages are not tasks, so they have no kind.
        self._queue.on("", self._on_new_object)
        self._queue.on("file", self._read)
        self._queue.on("record", self._run_again)
        self._queue.on("unreadable", _refuse)
        self._queue.on("move", self._move)

    def _on_new_object(self, delivery: Delivery) -> None:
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
        version, progress = delivery.message().body, delivery.progress
        try:
            if not (progress.source or self._layout.reader.is_document) and "data" in delivery.sys:
                if (place := version1.file_place(delivery, version["id"])) is None:
                    return
                progress.source = place
            if "isRead" not in progress.source:
                self._read_records(delivery, version)
            if self._files.moved_path and not (delivery.goes_on or "stays" in progress.source):
                # Saved first, since a delivery after the move could not read the file.
                progress.source["isRead"] = True
                delivery.claim.save()
                self._send_move(delivery, version)
        except Exception as error:
            # Anything but a FlowError would be delivered again without counting as an attempt.
            raise flow_error(error) from error.__cause__

    def _fetch(self, version: Version, start: int, length: int) -> bytes:
        store, moved_path = self._files.store, self._files.moved_path
        try:
            return store.read(version, start, length)
        except Changed as changed:
            if not moved_path:
                raise
            # The same bytes were uploaded twice, and the other upload's task has moved them.
            try:
                return store.read(
                    {**version, "path": moved_path(version["path"]), "versionId": None}, start, length
                )
            except Changed:
                raise changed from None

    def _reader(self, version: Version, place: dict[str, Any]) -> Reader:
        _, reader = self._readers.pop(version["id"], (0, None))
        if reader is None or reader.is_past(place):
            reader = Reader(version, lambda *span: self._fetch(version, *span), self._layout, self._max_bytes)
            if "offset" not in place:
                reader.check_archive()
        return reader

    def _keep(self, version: Version, reader: Reader) -> None:
        """Another instance may finish the file, so old readers are dropped."""
        now = self._host.clock.time()
        self._readers[version["id"]] = now, reader
        for age, (id, (kept_at, _)) in enumerate(reversed(list(self._readers.items()))):
            if age >= _KEPT_READERS or now - kept_at > _KEPT_SECONDS:
                self._readers.pop(id, None)

    def _read_records(self, delivery: Delivery, version: Version) -> None:
        clock, invocation, place = self._host.clock, delivery.invocation, delivery.progress.source
        reader = self._reader(version, place)
        needed = min(self._timeout + RESERVE, invocation.time_left() / 2)
        saved_at, started, share = clock.time(), dict(place), 0
        first_failures: list[FlowError | None] = [] if "goesOn" not in place else [None]

        def move_past(end: dict[str, int], failure: FlowError | None) -> None:
            # Not before the first record: a redrive may bring other settings for the lines above it.
            place.update(end)
            if len(first_failures) < _BAD_IN_A_ROW:
                first_failures.append(failure)

        with closing(reader.ahead), RunWindow(invocation, self._concurrency) as window:
            for runs, (origin, body) in enumerate(self._bodies(delivery, version, reader, started), 1):
                if reader.is_one_run:
                    self._run(delivery, origin, body)
                    return
                before, started = started, reader.place
                window.add(partial(self._run, delivery, origin, body), partial(move_past, started))
                is_same_entry = before.get("entry", 0) == reader.entry
                share += started["offset"] - (before.get("offset", 0) if is_same_entry else 0)
                if reader.is_at_end:
                    continue
                if len(first_failures) == _BAD_IN_A_ROW and all(first_failures):
                    text = f"the first {_BAD_IN_A_ROW} runs all failed, so the rest is not read"
                    raise FlowError(f"{text}: {first_failures[-1]}")
                now = clock.time()
                if invocation.deadline - now < needed or runs >= SHARE_RUNS or share > SHARE_BYTES:
                    delivery.goes_on = place["goesOn"] = True
                    if reader.is_slow_to_resume:
                        self._keep(version, reader)
                    return
                if now - saved_at >= SAVE_EVERY:
                    delivery.claim.save()
                    saved_at = now

    def _bodies(
        self, delivery: Delivery, version: Version, reader: Reader, place: dict[str, Any]
    ) -> Iterator[tuple[_Origin, Any]]:
        """While one is being run, the reader stands just past it. No batch spans two entries of a zip."""
        for records in reader.parts(place):
            batch: list[Any] = []
            unreadable: list[tuple[_Origin, Unreadable]] = []
            for line, record in records:
                if type(record) is Unreadable:
                    unreadable.append((_Origin(version, reader, records, line), record))
                    if len(unreadable) == _BAD_IN_A_ROW:
                        raise _error(*unreadable[0]).within(
                            f"{len(unreadable)} records in a row make no sense"
                        )
                    continue
                if not batch:
                    origin, last_offset = (
                        _Origin(version, reader, records, line),
                        records.offset + _BATCH_BYTES,
                    )
                batch.append(record)
                if unreadable or len(batch) >= self._batch_size or records.offset > last_offset:
                    self._dead_letter_unreadable(delivery, unreadable)
                    yield origin, batch if self._batch_size else record
                    batch, unreadable = [], []
            self._dead_letter_unreadable(delivery, unreadable)
            if batch:
                yield origin, batch

    def _message(self, origin: _Origin, body: Any) -> Message:
        message = Message(self._host, body, origin.variables.copy(), origin.event_id, origin.version["id"])
        message.raw = origin.is_raw
        return message

    def _run(self, delivery: Delivery, origin: _Origin, body: Any) -> FlowError | None:
        """Gives the failure, if it has made the record a dead letter."""
        invocation, record = delivery.invocation, _Record()
        context = Context().update({"ids": delivery.context.ids})
        run = invocation.run(
            self._message(origin, body), delivery.time_to_run(self._timeout), record, context
        )
        error, deferred = None if run.deferred else run.failure, run.deferred
        # Large bodies would pile up until the collector came by.
        run.break_cycles()
        if error is None and deferred is None:
            return None
        message = self._message(origin, body)
        sys: dict[str, Any] = {"ids": context.ids}
        if origin.is_whole_file and self._files.moved_path:
            # The file stays until its only run has ended well.
            sys["file"], delivery.progress.source["stays"] = origin.version, True
        task = Task("record", message.event_id, message, sys=sys)
        if continuation := record.checkpoint if error else deferred:
            task = Task.resuming(self._host, task.id, continuation, sys, "record")
        if progress := run.progress.to_json():
            task.more["progress"] = progress
        if error and run.ending == DEAD:
            task.more["progress"] = {**progress, "counters": {}}
            self._dead_letter(delivery, task, error.within(_place(message.vars)))
            return error
        if error:
            task.delay = max(backoff(1), error.retry_after or 0)
        self._queue.send([task], invocation)
        return None

    def _run_again(self, delivery: Delivery) -> Run | None:
        delivery.has_come_before = True
        run = delivery.run(timeout=self._timeout)
        if run and (error := run.failure):
            error.within(_place(delivery.message().vars))
        elif run and not run.deferred and "file" in delivery.sys:
            self._send_move(delivery, delivery.sys["file"])
        return run

    def _send_move(self, delivery: Delivery, version: Version) -> None:
        """As a task, so that a move which fails is tried again by itself."""
        task = Task("move", digest(version["id"], "move"), Message(self._host, version))
        self._queue.send([task], delivery.invocation)

    def _move(self, delivery: Delivery) -> None:
        version = delivery.message().body
        try:
            # A file that has been replaced stays for its own task.
            if self._files.moved_path:
                self._files.store.move(
                    version["path"], self._files.moved_path(version["path"]), version["etag"]
                )
        except Exception as error:
            raise flow_error(error).within(f'moving "{version["path"]}"') from error.__cause__

    def _dead_letter_unreadable(self, delivery: Delivery, found: list[tuple[_Origin, Unreadable]]) -> None:
        for origin, record in found:
            error, message = _error(origin, record), self._message(origin, record.text)
            self._dead_letter(
                delivery, Task("unreadable", message.event_id, message, sys={"data": error.text}), error
            )

    def _dead_letter(self, delivery: Delivery, task: Task, error: FlowError) -> None:
        """Make a dead letter of a task that was never sent, so that its run is not repeated first."""
        body = task.pack()
        as_received = Delivery({**delivery.record, "body": body}, delivery.queue, delivery.invocation)
        send_dead_letter(as_received, error, error.attempts or 1)
        report(as_received, DEAD_LETTERED, error)


def _place(variables: dict[str, Any]) -> str:
    marks = {"filePath": "", "fileEntry": "/", "fileLine": ":"}
    return "".join(f"{mark}{variables[name]}" for name, mark in marks.items() if name in variables)


def _error(origin: _Origin, record: Unreadable) -> FlowError:
    return FlowError(f"{_place(origin.variables)}: {record.reason}")


def _refuse(delivery: Delivery) -> None:
    raise FlowError(delivery.sys["data"])
