"""Where a message waits, and all that a later run needs to go on from there.

It is stored as the message's content, `{"body", "raw", "vars"}`, with the member `resume`:

    v          the format
    at         the keys of the flow-refs on the way, and then that of the block
    after      the run goes on after the block, and not in it
    until      the earliest time to go on
    frames     each enclosing block that keeps state, and then the block: `key`, `shape`, `state`, `message`
    journal    the run's, if it has one
    values     the frames' data, each value once. A frame holds indexes into the body, the variables in the
               order of their names, and then these
    eventID, messageID, correlationID, context, counts    the run's, as they stood
    leaves     it is on its way out of its queue, under this id

The member `progress` has the counters as they stood, and for a message that changes queues its sends too.
"""

from __future__ import annotations

from flowless.runtime.errors import INTERMITTENT, FlowError
from flowless.runtime.message import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any, TypeAlias

    from flowless.runtime.definitions import Key
    from flowless.runtime.host import Host
    from flowless.runtime.waiting import Frame

    Json: TypeAlias = dict[str, Any]

VERSION = 2
"""Version 1 had a form for each kind of wait. `state.version1` reads those."""
RESUME = "resume"
"""The content's member, and the kind of a task that is a continuation."""


class Continuation:
    def __init__(self, content: Json) -> None:
        self.content = content
        self.resume: Json = content[RESUME]
        if self.resume["v"] > VERSION:
            raise FlowError("a newer flowless stored this message; deploy with that one", kind=INTERMITTENT)

    @classmethod
    def of(cls, message: Message, at: Sequence[Key], **facts: Any) -> Continuation:
        """For a block that keeps no state, and stands in none that does."""
        content = {"body": message.body, "raw": message.raw, "vars": message.stored_vars()}
        return cls({**content, RESUME: {"v": VERSION, "at": list(map(list, at)), **facts}})

    @classmethod
    def capture(cls, message: Message, at: Sequence[Key], frames: Sequence[Frame]) -> Continuation:
        """It shares the run's data, so it must be written before the run moves on.

        Without frames, it stands before a top-level block, which is to get that message.
        """
        run = message.run
        made = cls.of(
            run.message if frames else message, at, eventID=run.event_id, correlationID=message.correlation_id
        )
        made.resume["messageID"] = run.message.event_id
        values = made._values()
        indexes = {id(value): index for index, value in enumerate(values)}
        shared = len(values)

        def pack(value: Any) -> Any:
            if isinstance(value, Message):
                named = {name: pack(each) for name, each in value.stored_vars().items()}
                return [pack(value.body), value.raw, named, value.event_id]
            if id(value) not in indexes:
                indexes[id(value)] = len(values)
                values.append(value)
            return indexes[id(value)]

        packed = [
            {
                "key": list(frame.key),
                "shape": frame.shape,
                "message": pack(frame.message),
                "state": {name: pack(value) for name, value in frame.state.items()},
            }
            for frame in frames
        ]
        if packed:
            made.resume["frames"] = packed
        if journal := vars(run).get("journal"):
            made.resume["journal"] = {name: pack(value) for name, value in journal.items()}
        made.resume.update(values=values[shared:], context=run.context.carried(), counts=run.counts)
        made.content["progress"] = {"counters": run.progress.counters}
        return made

    @property
    def at(self) -> tuple[Key, ...]:
        return tuple((flow, name) for flow, name in self.resume["at"])

    @property
    def until(self) -> float:
        return float(self.resume.get("until", 0))

    def frames(self, host: Host) -> Iterator[tuple[Message, Json]]:
        """Each frame's message and state."""
        values = self._values()
        for frame in self.resume.get("frames", ()):
            state = {name: _unpack(each, values, host) for name, each in frame["state"].items()}
            yield _unpack(frame["message"], values, host), state

    def journal(self, host: Host) -> Json:
        values = self._values()
        return {name: _unpack(each, values, host) for name, each in self.resume["journal"].items()}

    def set_state(self, **state: Any) -> None:
        """Add to the state of the block at which it waits."""
        for name, value in state.items():
            self.resume["frames"][-1]["state"][name] = len(self._values())
            self.resume.setdefault("values", []).append(value)

    def _values(self) -> list[Any]:
        vars = self.content["vars"]
        return [self.content["body"], *(vars[name] for name in sorted(vars)), *self.resume.get("values", ())]


def _unpack(packed: Any, values: list[Any], host: Host) -> Any:
    if type(packed) is int:
        return values[packed]
    body, raw, vars, event_id = packed
    message = Message(host, values[body], {name: values[at] for name, at in vars.items()}, event_id)
    message.raw = raw
    return message


class BlockGone(FlowError):
    """An edit has taken away the place where a message waited."""

    def __init__(self, key: Key, why: str = "that block is gone") -> None:
        super().__init__(
            f'the message waited at {key[1]} in flow "{key[0]}", and {why}; undo that and redrive'
        )
