"""Which dead letters a command means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from flowless.language.problems import UserError, unknown
from flowless.runtime.errors import EvaluationError

if TYPE_CHECKING:
    from flowless.aws.operate.dlq_queues import DeadLetterQueue
    from flowless.runtime.queues.redrive import DeadLetter

_FILTER_NAMES = ["error", "attempts", "time", "subject", "flow"]


@dataclass
class Choice:
    """Those that meet all that is given."""

    subjects: Sequence[str] = ()
    """Subjects or flows."""
    ids: Sequence[str] = ()
    """Their own ids or their event ids."""
    filter: str = ""
    limit: int | None = None

    def queues_among(self, queues: list[DeadLetterQueue]) -> list[DeadLetterQueue]:
        known = {name for queue in queues for name in queue.names}
        for subject in self.subjects:
            if subject not in known:
                raise UserError(unknown("subject or flow", subject, known))
        return [queue for queue in queues if not self.subjects or queue.names.intersection(self.subjects)]


def matcher(source: str, notices: list[str]) -> Callable[[DeadLetter], bool]:
    from flowless.cel import ExpressionError, compile_expression

    try:
        condition = compile_expression(source, variables=_FILTER_NAMES)
    except ExpressionError as error:
        raise UserError(f"--filter: {error}") from None

    def matches(letter: DeadLetter) -> bool:
        try:
            verdict = condition(_variables(letter))
        except EvaluationError as error:
            notice = f"passed over those on which the filter fails: {error}"
            if notice not in notices:
                notices.append(notice)
            return False
        if not isinstance(verdict, bool):
            raise UserError("--filter must give true or false")
        return verdict

    return matches


def _variables(letter: DeadLetter) -> dict[str, Any]:
    error = {"message": letter.error, "block": letter.block, "kind": letter.kind, "status": letter.status}
    return {
        "body": letter.body,
        "vars": letter.vars,
        "eventID": letter.event_id,
        "correlationID": letter.correlation_id,
        "error": error,
        "attempts": letter.attempts,
        "time": datetime.fromtimestamp(letter.time, UTC),
        "subject": letter.subject,
        "flow": letter.flow,
    }
