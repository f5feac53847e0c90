"""Undoes a message's finished steps, one in each run, and takes its redrive back to the first of them.

Meanwhile its checkpoint stands before the top-level block of that step, and the journal's `undo` has:

    error    why the flow failed. A cancelled run has none
    answered a caller has heard of the failure, so no dead letter follows
    failed   the steps whose compensation has failed for good, each with its error
    by       the copy of the message that has come to the end, so that it is not taken for a redrive

A step has been compensated once its generation in the message's progress is past that in the journal.
"""

from __future__ import annotations

from flowless.components.workflow.journal import OF_BLOCK, Visit, compensable, count_step
from flowless.components.workflow.tracker import tracker_of
from flowless.plugin import DEAD, DROP, INTERMITTENT, REFUSED, Chain, FlowError, Suspend
from flowless.plugin.state import digest
from flowless.plugin.waiting import DEFERRED, Abort, Continuation, Node, Task, numbered_apart, own_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

    from flowless.plugin import Halt, Host, Message, Place, Run, Step

    Json = dict[str, Any]
    Key = tuple[str, ...]

_LONGEST_ERROR = 1500


class Compensation:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.chains: dict[Key, tuple[Place, Chain]] = {}
        self.tops: dict[Key, Place] = {}
        """The top-level block of each block that leads to one of those steps."""
        tracker_of(host).compensate = self._cancel

    def __call__(self, message: Message) -> Halt:
        run = message.run
        run.on_end(self._after, first=True)
        if (undo := run.journal.get("undo")) is None:
            if len(_pending(run)) < len(compensable(run.journal)):
                # A redrive has dropped the checkpoint, and an earlier one knows nothing of the compensation.
                self._defer(run, self._rewind(run))
            return None
        copy = run.transport.copy
        if run.transport.is_redriven and run.transport.is_sent_again and undo.get("by", copy) != copy:
            del undo["by"]
            if not undo.pop("failed", None):
                self._defer(run, self._rewind(run))
            self._defer(run, self._checkpoint(run))
        if pending := [id for id in _pending(run) if id not in undo.get("failed", ())]:
            self._compensate(run, pending[-1])
        return self._conclude(run, undo)

    def _cancel(self, message: Message) -> None:
        if _pending(run := message.run):
            run.journal["undo"] = {}
            self._defer(run, self._checkpoint(run))

    def _after(self, run: Run) -> None:
        failure = run.failure
        if not failure or run.ending not in (DEAD, REFUSED) or "undo" in run.journal or not _pending(run):
            return
        # It may have been stored in spite of the error, and a redrive finishes that.
        if run.parked and run.transport.retries:
            return
        text = run.message.redact(failure.text)[:_LONGEST_ERROR]
        error = {"message": text, "kind": failure.kind, "block": failure.block, "status": failure.status}
        undo = run.journal["undo"] = {"error": error, "attempts": failure.attempts or run.transport.attempt}
        if run.transport.can_defer:
            run.go_on_from(self._checkpoint(run))
            return
        undo["answered"] = run.ending == REFUSED
        continuation, place = self._checkpoint(run), next(iter(self.tops.values()))
        continuation.resume["context"] = {"hops": run.context.hops, "trace": run.context.trace}
        task = Task.resuming(self._host, digest(run.pid), continuation, {"parent": run.as_parent(place)})
        own_queue(self._host).send([task], run.invocation)

    def _compensate(self, run: Run, id: str) -> NoReturn:
        journal, generations = run.journal, run.progress.generations
        entry, undo = journal["done"][id], journal["undo"]

        def give_up(run: Run) -> None:
            if run.failure and run.ending in (DEAD, REFUSED) and id in _pending(run):
                undo.setdefault("failed", {})[id] = run.message.redact(run.failure.text)[:_LONGEST_ERROR]
                run.go_on_from(self._checkpoint(run))

        run.on_end(give_up, first=True)
        context = f'compensating step "{entry["name"]}"'
        if (found := self.chains.get(tuple(entry["key"]))) is None:
            raise FlowError(f"{context}: that step, or its compensate chain, is gone; undo that and redrive")
        place, chain = found

        def run_chain(message: Message) -> Halt:
            try:
                with numbered_apart(message, {}, place, "compensate"):
                    chain(message)
            except FlowError as error:
                error.block = place.label
                raise Abort(error.within(context)) from error.__cause__
            for each in (id, *journal["rewind"].pop("renew", ())):
                generations[each] = generations.get(each, 0) + 1
            self._defer(run, self._checkpoint(run))

        message, left = run.message.copy(), journal[id]
        message.take_content(left)
        message.event_id, message.path = left.event_id, tuple(entry["path"])
        message.vars["idempotencyKey"] = message.derive_id(id, entry["generation"], "compensate")
        message.vars["error"] = undo.get("error") or {"message": "the run was cancelled", "kind": "cancelled"}
        # The run's events lead straight to the step, as they do to a wait.
        node = Node(place.flow, place.node, place.label, run_chain)
        message.lane.route = [node]
        Chain([node])(message)
        raise AssertionError

    def _conclude(self, run: Run, undo: Json) -> Halt:
        failed, cause = undo.get("failed", {}), undo.get("error", {})
        if not failed and (not cause or undo.get("answered")):
            return DROP
        undo["by"] = run.transport.copy
        try:
            run.transport.save(self._checkpoint(run))
        except Exception as error:
            raise FlowError(
                f"the compensation could not be recorded: {error!r}", kind=INTERMITTENT
            ) from error
        if failed:
            why = cause["message"] if cause else "the run was cancelled"
            failure = FlowError(f"{'; '.join(failed.values())} (after: {why})", kind=INTERMITTENT)
            failure.block = run.journal["done"][next(iter(failed))]["name"]
        else:
            names = dict.fromkeys(entry["name"] for entry in reversed(_in_order(run.journal).values()))
            text = f"{cause['message']} (compensated: {', '.join(names)})"
            failure = FlowError(text, kind=cause["kind"], status=cause["status"])
            failure.block = cause["block"]
        failure.attempts, failure.origin = undo.get("attempts") or 1, f"{self._host.flow.name}:end"
        raise failure

    def _rewind(self, run: Run) -> Continuation:
        """Forget the steps that have been compensated, and those around them."""
        journal, pending = run.journal, _pending(run)
        journal.pop("undo", None)
        journal.pop("open", None)
        start = self._start_of(journal)
        for id, entry in list(journal["done"].items()):
            if ("key" in entry or "holds" in entry) and id not in pending:
                del journal["done"][id]
                journal.pop(id, None)
                count_step(journal, entry["name"], -1)
        journal["rewind"]["key"] = start
        return self._checkpoint(run)

    def _checkpoint(self, run: Run) -> Continuation:
        start = run.message.copy()
        start.take_content(run.journal["start"])
        flow, name = self._start_of(run.journal)
        continuation = Continuation.capture(start, [(flow, name)], ())
        continuation.resume["counts"] = dict(run.journal["rewind"]["counts"])
        # No `retry` is under way there.
        run.progress.counters.clear()
        return continuation

    def _start_of(self, journal: Json) -> Key:
        """An edit may have put that block inside another, or have taken it from around the step."""
        keys = [tuple(each["key"]) for each in (journal["rewind"], *_in_order(journal).values())]
        return next((self.tops[key].key for key in keys if key in self.tops), keys[0])

    def _defer(self, run: Run, continuation: Continuation) -> NoReturn:
        run.go_on_from(continuation)
        # At once, since a crash before this is what repeats a compensation.
        try:
            run.transport.save(continuation)
        except Exception as error:
            fields = {"error": repr(error)}
            self._host.logger.write(
                "warn", "the checkpoint is left to the run's end", "", run.message, fields
            )
        raise Suspend(DEFERRED)


def compensation_of(host: Host) -> Compensation:
    """Call it while the flow is wired."""
    if not (found := next((hook for hook in host.starting if isinstance(hook, Compensation)), None)):
        host.starting.append(found := Compensation(host))
    return found


def watch_steps(
    host: Host, routes: Sequence[Sequence[Place]], remembering: Sequence[Place], resuming: Sequence[Place]
) -> None:
    """Each of `routes` leads from a top-level block to a step that can be compensated.

    Blocks that are `remembering` would skip the steps inside them once they have completed, and `resuming`
    ones would go on with the message that they have stored. After a compensation both must start afresh.
    """
    compensation = compensation_of(host)
    # The other hooks must have seen the run before this one ends it.
    host.starting.sort(key=lambda hook: hook is compensation)
    nodes = {(node.flow, node.id): node for node in host.nodes}
    compensation.tops = {place.key: route[0] for route in reversed(routes) for place in route}
    for place in (*remembering, *resuming):
        node = nodes[place.flow, place.node]
        node.step = _renewable(node.step, place, place in resuming)
    for place in {route[0].key: route[0] for route in routes}.values():
        node = nodes[place.flow, place.node]
        node.step = _marking_start(node.step, node, place)


def _marking_start(step: Step, node: Node, place: Place) -> Step:
    def run(message: Message) -> Halt:
        run = message.run
        is_resuming = message.lane.route or node in run.saved_frames
        if "start" not in run.journal or not (is_resuming or compensable(run.journal)):
            run.journal.update(start=message.copy(), rewind={"key": place.key, "counts": dict(run.counts)})
        return step(message)

    return run


def _renewable(step: Step, place: Place, always: bool) -> Step:
    def run(message: Message) -> Halt:
        visit, path = Visit(message, place), message.path
        if always and "start" in visit.journal:
            _renew(visit)
        visit.enter()
        if visit.generation:
            message.path = (*path, f"{OF_BLOCK}{visit.generation}")
        try:
            halt = step(message)
        finally:
            message.path = path
        if visit.leave():
            _renew(visit)
        return halt

    return run


def _renew(visit: Visit) -> None:
    if visit.id not in (ids := visit.journal["rewind"].setdefault("renew", [])):
        ids.append(visit.id)


def _in_order(journal: Json) -> dict[str, Json]:
    return dict(sorted(compensable(journal).items(), key=lambda pair: pair[1]["order"]))


def _pending(run: Run) -> list[str]:
    """The steps that are still to be compensated, in the order in which they finished."""
    generations = run.progress.generations
    return [
        id for id, entry in _in_order(run.journal).items() if generations.get(id, 0) <= entry["generation"]
    ]
