"""The API on which blocks, sources and connectors are written, the built-in ones included.

This module has what most of them need. Its submodules have the rest, such as state and waiting.
They only re-export names, so the bundler imports each name from its home and leaves them out.
"""

from flowless.runtime import logs
from flowless.runtime.backoff import exponential, jittered
from flowless.runtime.call_time import seconds_for
from flowless.runtime.context import (
    CALLER,
    COMPLETED,
    CONTINUED,
    DEAD,
    DEAD_LETTERED,
    DROPPED,
    REFUSED,
    RETRIED,
    Context,
    Progress,
    Transport,
    trace_beside,
    trace_in,
)
from flowless.runtime.definitions import (
    BinaryExpr,
    Condition,
    Connector,
    ContentExpr,
    Duration,
    Expr,
    ListExpr,
    Place,
    Setting,
    Settings,
    TextExpr,
    block,
    connector,
    source,
)
from flowless.runtime.engine import DROP, NOTHING, PARKED, SKIP, STOP, Chain, Halt, Loop, Step, expose
from flowless.runtime.errors import (
    INTERMITTENT,
    LOGICAL,
    Cancelled,
    EvaluationError,
    FlowError,
    Suspend,
    Timeout,
)
from flowless.runtime.fragile import Lock
from flowless.runtime.host import MAX_PAYLOAD_BYTES, Host
from flowless.runtime.message import CONTENT_VARIABLES, QUERY, Message
from flowless.runtime.run import Invocation, Run, Trigger
from flowless.runtime.scalars import SECOND, parse_duration
from flowless.runtime.values import dumps, from_json, is_exact, read_number, to_json, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.compiler.site import Site
    from flowless.runtime.host import Clock as Clock
else:
    Site = object

__all__ = [
    "CALLER",
    "COMPLETED",
    "CONTENT_VARIABLES",
    "CONTINUED",
    "DEAD",
    "DEAD_LETTERED",
    "DROP",
    "DROPPED",
    "INTERMITTENT",
    "LOGICAL",
    "MAX_PAYLOAD_BYTES",
    "NOTHING",
    "PARKED",
    "QUERY",
    "REFUSED",
    "RETRIED",
    "SECOND",
    "SKIP",
    "STOP",
    "BinaryExpr",
    "Cancelled",
    "Chain",
    "Condition",
    "Connector",
    "ContentExpr",
    "Context",
    "Duration",
    "EvaluationError",
    "Expr",
    "FlowError",
    "Halt",
    "Host",
    "Invocation",
    "ListExpr",
    "Lock",
    "Loop",
    "Message",
    "Place",
    "Progress",
    "Run",
    "Setting",
    "Settings",
    "Site",
    "Step",
    "Suspend",
    "TextExpr",
    "Timeout",
    "Transport",
    "Trigger",
    "block",
    "connector",
    "dumps",
    "exponential",
    "expose",
    "from_json",
    "is_exact",
    "jittered",
    "logs",
    "parse_duration",
    "read_number",
    "seconds_for",
    "source",
    "to_json",
    "to_text",
    "trace_beside",
    "trace_in",
]
