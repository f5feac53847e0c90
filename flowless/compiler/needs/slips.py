"""Works out which flows a routing slip can pass through, and where each may have to send it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flowless.language.problems import unknown
from flowless.runtime.queues.slips import follow_slips

if TYPE_CHECKING:
    from flowless.compiler.needs.queues import Queue
    from flowless.compiler.service import Function
    from flowless.compiler.site import Site
    from flowless.runtime.config import Target


@dataclass
class Stop:
    subject: str | None
    """None if it is computed."""
    key: str
    """The setting that names it."""
    repeats: bool = False
    """It stands for any number of stops."""


@dataclass
class Slip:
    site: Site
    stops: list[Stop]
    grouped: bool = True

    def forwards(
        self, queues: list[Queue], known: dict[str, Target]
    ) -> Iterator[tuple[Function, dict[str, Target]]]:
        """Each consumer that may have to send it on, and where to."""
        site, here = self.site, {self.stops[0].subject}
        for stop in self.stops[1:]:
            if stop.repeats:
                here.add(None)
            consumers = [q for q in queues if q.kind == "subject" and (None in here or q.subject in here)]
            if not consumers:
                # It has left for another service, where the subjects are that one's.
                return
            _check(self, stop, known)
            for queue in consumers:
                if queue.batch:
                    if None not in here:
                        site.problem(
                            f'"{queue.subject}" is taken in batches, so a slip cannot go on from it', stop.key
                        )
                    continue
                targets = {name: target for name, target in known.items() if stop.subject in (None, name)}
                function = queue.function
                function.config["forwards"] = sorted({*function.config.get("forwards", ()), *targets})
                function.add_once(follow_slips)
                yield function, targets
            here = {stop.subject}


def _check(slip: Slip, stop: Stop, known: dict[str, Target]) -> None:
    if stop.subject is None:
        return
    target = known.get(stop.subject)
    if target is None:
        slip.site.problem(unknown("subject", stop.subject, known), stop.key)
    elif "fifo" in target and "strict" not in target and not slip.grouped:
        slip.site.problem(f'"{stop.subject}" is a FIFO queue, so the dispatch needs a "groupId"', stop.key)
