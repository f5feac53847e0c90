"""The message that travels through a flow."""

from __future__ import annotations

from os import urandom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.engine import Chain, Lane
    from flowless.runtime.host import Host
    from flowless.runtime.numbering import Numbering
    from flowless.runtime.run import Run

CONTENT_VARIABLES = "__content"
"""A hidden variable that says which others hold raw content or bytes."""

_NO_NAMES: frozenset[str] = frozenset()
QUERY = ("query", "queryValues")
"""The variables that hold a request's query."""
_NO_QUERY: dict[str, list[str]] = {}


class Message:
    """A JSON body and its variables.

    Blocks replace the body and variables' values and never edit them in place, so copies share them.
    """

    __slots__ = (
        "body",
        "correlation_id",
        "effects",
        "event_id",
        "host",
        "lane",
        "numbering",
        "path",
        "private",
        "private_query",
        "raw",
        "run",
        "vars",
    )

    run: Run
    lane: Lane

    def __init__(
        self,
        host: Host,
        body: Any = None,
        vars: dict[str, Any] | None = None,
        event_id: str = "",
        correlation_id: str = "",
    ) -> None:
        self.host = host
        self.body = body
        self.vars: dict[str, Any] = {} if vars is None else vars
        self.event_id = event_id or urandom(16).hex()
        self.correlation_id = correlation_id
        self.raw = False
        """Whether the body is `{contentType, rawData}`, to be sent as it is."""
        self.private = _NO_NAMES
        """Variables that hold credentials, which are never stored."""
        self.private_query = _NO_QUERY
        """The request's query parameters that are credentials, with their values."""
        self.path: tuple[object, ...] = ()
        """The calls and loop passes that led here: the same when the run is retried."""
        self.effects: set[str] | None = None
        """While a flow's `error:` chain runs, what its blocks have done."""
        self.numbering: Numbering | None = None
        """What tells equal sends apart here, if not the run's own count."""

    def copy(self) -> Message:
        """A message whose later changes this one does not see."""
        twin = Message(self.host, self.body, self.vars.copy(), self.event_id, self.correlation_id)
        twin.raw = self.raw
        twin.private = self.private
        twin.private_query = self.private_query
        twin.path = self.path
        twin.effects = self.effects
        twin.numbering = self.numbering
        twin.run = self.run
        twin.lane = self.lane
        return twin

    def resumes_in(self, chain: Chain) -> bool:
        """Whether the run is on its way back to a wait in that sub-flow, which its block is then to call."""
        return bool(self.lane.route) and self.lane.route[0] in chain.nodes

    def set_body(self, body: Any) -> None:
        self.body = body
        self.raw = False

    def set_result(self, value: Any, source: Message | None = None) -> None:
        """Set the body to what a `ContentExpr` gave for this message or `source`. Content stays content."""
        source = source or self
        if source.raw or type(value) is bytes or CONTENT_VARIABLES in source.vars:
            from flowless.runtime import content

            if (found := content.find(source, value)) is not None:
                self.body = content.from_bytes(content.BINARY, found) if type(found) is bytes else found
                self.raw = True
                return
        self.body = value
        self.raw = False

    def set_variable(self, name: str, value: Any, source: Message | None = None) -> None:
        """The same for a variable, in which bytes read as base64."""
        source = source or self
        if source.raw or type(value) is bytes or CONTENT_VARIABLES in source.vars:
            from flowless.runtime import content

            if (found := content.find(source, value)) is not None:
                content.hold(self, name, found)
                return
            if name in (held := self.vars.get(CONTENT_VARIABLES, ())):
                self.vars[CONTENT_VARIABLES] = {key: held[key] for key in held if key != name}
        self.vars[name] = value

    def take_content(self, other: Message) -> None:
        self.body, self.raw, self.vars = other.body, other.raw, other.vars.copy()

    def set_raw(self, content_type: str, text: str) -> None:
        self.body = {"contentType": content_type, "rawData": text}
        self.raw = True

    def set_base64(self, content_type: str, encoded: str) -> None:
        self.body = {"contentType": content_type, "rawData": encoded, "encoding": "base64"}
        self.raw = True

    def take_body(self, other: Message) -> None:
        self.body = other.body
        self.raw = other.raw

    def take_status(self, stopped: Message) -> None:
        """Keep the HTTP status of a copy that was stopped, so that its rejection never answers 200."""
        if "httpStatus" in stopped.vars:
            self.vars["httpStatus"] = stopped.vars["httpStatus"]

    def derive_id(self, *parts: object) -> str:
        """32 hex digits that depend only on the run's event id and the parts, so a retry repeats them."""
        # hashlib hands out this same function, after loading OpenSSL. A plain request needs neither.
        from _blake2 import blake2b

        return blake2b(ascii((self.run.event_id, parts)).encode(), digest_size=16).hexdigest()

    def stored_vars(self) -> dict[str, Any]:
        """A copy of the variables for this flow to go on with after a wait, without private ones."""
        stored = self.vars.copy()
        for name in self.private:
            stored.pop(name, None)
        for name in QUERY if self.private_query else ():
            if type(query := stored.get(name)) is dict:
                stored[name] = {key: query[key] for key in query if key not in self.private_query}
        return stored

    def visible_vars(self) -> dict[str, Any]:
        """A copy of the variables for anyone else, without credentials."""
        visible = self.stored_vars()
        if self.host.guarded:
            from flowless.runtime.masking import guard

            guard(visible, self)
        return visible

    def redact(self, text: str) -> str:
        """The text without the function's secrets, or this message's credentials."""
        from flowless.runtime.credentials import mask_parameters

        text = mask_parameters(self.host.redact(text))
        held = {(each, True) for values in self.private_query.values() for each in values if len(each) > 3}
        if self.private or self.host.guarded:
            from flowless.runtime.masking import secrets_of

            held.update(secrets_of(self))
        if not held:
            return text
        from flowless.runtime.masker import masker_of

        return masker_of(frozenset(held))(text)

    def printable_vars(self) -> dict[str, Any]:
        return {name: value for name, value in self.visible_vars().items() if not name.startswith("__")}

    def to_dict(self) -> dict[str, Any]:
        """The message's JSON form, which leaves out empty members."""
        members = {
            "event_id": self.event_id,
            "correlation_id": self.correlation_id,
            "variables": self.printable_vars(),
            "raw_content": self.raw,
        }
        form = {key: value for key, value in members.items() if value}
        if self.body is not None:
            form["body"] = self.body
        return form

    # Compiled expressions read these four.

    def whole_vars(self) -> dict[str, Any]:
        visible = self.visible_vars()
        visible.pop(CONTENT_VARIABLES, None)
        return visible

    @property
    def env(self) -> dict[str, str]:
        return self.host.env

    def now(self) -> int:
        return self.host.clock.time_ns()

    def render(self, template: str) -> str:
        return self.host.templates.render(template, self)
