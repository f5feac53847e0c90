"""Holds what happened in a case to the invariants, with the model's word on what should have.

1. Every message ends in one state: completed, dropped on purpose, dead, or waiting for what can still happen.
2. A wait repeats no finished block, and no send that a retry or a redrive repeats is handled twice.
3. After a deploy, a waiting message goes on at the same point, or the deploy was stopped, or it is dead.
4. An edit of other blocks changes no send's id, and two different sends never share one.
5. Waiting uses up no attempt.
"""

import json
import re
from collections import Counter, defaultdict
from itertools import dropwhile, groupby
from typing import NamedTuple

from tests.invariants import known_limits, ledger
from tests.invariants.history import Delivery, is_meant
from tests.invariants.model import expect, sighting
from tests.invariants.writer import PADDING

_UNMODELLED = ("error", "page", "cursor")
"""An edit or a fault can change an error's text, and a send with other content is another send."""


class Violation(NamedTuple):
    kind: str
    detail: str
    is_known_limit: bool = False


class Seen(NamedTuple):
    """One run of a mark or of a consumer."""

    line: int
    sighting: tuple
    message: str
    event_id: str
    unmodelled: str
    is_settled: bool
    delivery: Delivery


def violations(case, history):
    least, most = expect(case, edited_blocks=False), expect(case, edited_blocks=True)
    seen = sorted(_sightings(case, history))
    marks = [each for each in seen if isinstance(each.sighting[0], int)]
    sends = [each for each in seen if isinstance(each.sighting[0], str)]
    found = [
        *_check_guards(case, history),
        *_check_dead_letters(case, history, least),
        *(Violation(*each) for each in ledger.violations(case, history, least)),
    ]
    if case.is_saga and case.has("step"):
        return found
    return [
        *found,
        *_check_marks(case, history, marks, least, most),
        *_check_sends(history, sends, least, most),
        *_check_order(case, history, marks),
    ]


def _sightings(case, history):
    counting = {block.label for block in case.blocks() if block.options.get("counts_attempts")}
    for delivery in history.deliveries:
        for run, records in delivery.runs:
            for record in records:
                if not record["message"].startswith('["seen"'):
                    continue
                _, who, body, vars = json.loads(record["message"])
                unmodelled = json.dumps([vars.get(name) for name in _UNMODELLED], sort_keys=True)
                if vars.get("error"):
                    planned = re.search(r"planned ?(\d*)", vars["error"]["message"])
                    vars["error"] = int(planned[1] or 0) if planned else vars["error"]
                if "pad" in vars:
                    vars["pad"] = vars["pad"] == PADDING
                found, message = sighting(who, body, vars, who in counting), str(vars.get("m"))[:2]
                yield Seen(
                    record["line"],
                    found,
                    message,
                    record["event_id"],
                    unmodelled,
                    delivery.has_settled(run),
                    delivery,
                )


def _check_guards(case, history):
    """Invariant 3 would be easy to keep by stopping every deploy."""
    # The guards may stop a match that is ambiguous, as it can be among unnamed blocks of one kind.
    unnamed = Counter(block.kind for block in case.blocks() if not block.name and block.chains)
    is_ambiguous = max(unnamed.values(), default=0) > 1 and any(
        isinstance(step, str) and "cannot tell" in step for step in history.story
    )
    if history.edit == "stopped" and not case.may_be_stopped and not is_ambiguous:
        yield Violation("needless stop", "the data guards stopped an edit of other blocks")


def _check_dead_letters(case, history, expected):
    """Invariants 1, 3 and 5: only the messages that the flow fails for good end as dead letters."""
    for letter in history.dead_letters:
        if not is_meant(letter):
            yield Violation("dead letter", f"{letter.subject}: {letter.error}")
    # A crash can leave two copies of one.
    ids = [(letter.subject, letter.event_id) for letter in history.dead_letters]
    count = len(ids if _is_exact(case, history) else set(ids))
    if count != expected.dead:
        is_repeat = count > expected.dead and bool(known_limits.after_forgotten_handover(history))
        yield Violation("dead letters", f"there are {count}, and should be {expected.dead}", is_repeat)


def _check_marks(case, history, marks, least, most):
    """Invariants 1, 2 and 3: every block runs, on the right message, and none again once a wait is stored."""
    counts, settled, is_exact = Counter(), Counter(), _is_exact(case, history)
    # A redrive or a failure gives a retry its attempts anew.
    after_trouble = set(dropwhile(_is_untroubled, history.deliveries))
    excused = known_limits.after_rereading(history) | known_limits.after_forgotten_handover(history)
    # If a wait inside a retry cannot be stored, that attempt is spent: its later blocks are left to the next.
    is_cut_short = any(
        _logs_error(history.deliveries, text)
        for text in ("the end of the run could not be recorded", "the message will be delivered again")
    )
    for each in marks:
        mark = _in_modelled_attempt(each.sighting, most) if is_cut_short else each.sighting
        is_new_attempt = mark in most.in_retry and each.delivery in after_trouble and not is_exact
        is_spare_attempt = is_cut_short and mark in most.in_retry
        if mark not in most.marks:
            yield Violation("wrong message", f"mark {mark} should never be seen")
        elif (counts if is_exact else settled)[mark] >= most.marks[mark] and not is_new_attempt:
            detail = f"mark {mark} should be seen {most.marks[mark]} time(s) at most"
            yield Violation("block repeated", detail, each.delivery in excused)
        elif not (each.delivery.gate_is_open or mark in most.before_gate or is_spare_attempt):
            yield Violation("released early", f"mark {mark} comes after a barrier")
        counts[mark] += 1
        settled[mark] += each.is_settled
    for mark in (least.marks - counts).keys() - (least.in_early_attempt if is_cut_short else set()):
        yield Violation("block lost", f"mark {mark} is seen {counts[mark]} time(s), not {least.marks[mark]}")


def _in_modelled_attempt(mark, expected):
    """The same mark in the latest attempt that the model has, since the model spends none on faults."""
    who, body, text = mark
    vars = json.loads(text)
    earlier = [
        (who, body, json.dumps({**vars, "attempt": attempt}))
        for attempt in range(int(vars.get("attempt") or 0), 0, -1)
    ]
    return next((each for each in earlier if each in expected.marks), mark)


def _is_exact(case, history):
    """Whether no block may run twice. The second copy of a tick does run if the first has failed."""
    is_copied = case.source == "cron" and case.repeat_rate and history.dead_letters
    return case.calm and not history.redriven and not is_copied


def _is_untroubled(delivery):
    is_sound = not delivery.faults and all(delivery.has_settled(run) for run, _ in delivery.runs)
    # The model knows no outage, and a retry that takes one makes an attempt more.
    return is_sound and not _logs_error([delivery], "outage") and not delivery.follows_redrive


def _logs_error(deliveries, text):
    lines = [line for each in deliveries for _, lines in each.runs for line in lines]
    return any(text in line.get("error", "") or text == line["message"] for line in lines)


def _check_sends(history, sends, least, most):
    """Invariants 2 and 4: each send has one id of its own, and its consumer completes it once."""
    ids, ids_by_content, completed = defaultdict(set), defaultdict(set), {}
    excused = known_limits.after_forgotten_handover(history)
    for each in sends:
        send, now, is_excused = each.sighting, each.delivery.time, each.delivery in excused
        delivered, equals = (send[0], each.event_id), ids_by_content[send, each.unmodelled]
        if delivered in completed:
            is_excused |= known_limits.is_forgotten_send(history, each.event_id, completed[delivered], now)
            yield Violation("send repeated", f"{send} runs again after it has completed", is_excused)
        elif each.event_id not in equals and len(equals) >= most.most_sends[send]:
            yield Violation(
                "send repeated", f"{send} has more than {most.most_sends[send]} id(s)", is_excused
            )
        if each.is_settled:
            completed[delivered] = now
        ids[send].add(each.event_id)
        equals.add(each.event_id)
    for send, count in least.fewest_sends.items():
        if len(ids[send]) < count:
            yield Violation("send lost", f"{send} arrives {len(ids[send])} time(s), not {count}")


def _check_order(case, history, marks):
    """`retry` and `throttle` keep a FIFO queue's order. The other waits give it up, as does a dead letter."""
    is_kept = _is_exact(case, history) and not case.has(
        "barrier", "paginate", "split", "batch", "delay", "signalled"
    )
    if case.source == "fifo" and is_kept and len(set(case.messages)) == len(case.messages):
        order = [name for name, _ in groupby(each.message for each in marks)]
        if order != sorted(set(order)):
            yield Violation("out of order", f"one group's messages ran as {order}")
