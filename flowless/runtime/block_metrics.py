"""Each block's metrics, for `aws.metrics: block`: one EMF line a block for each invocation."""

from __future__ import annotations

from time import perf_counter, time

from flowless.runtime.engine import DROP
from flowless.runtime.errors import Suspend
from flowless.runtime.fragile import Lock
from flowless.runtime.metrics import DIMENSIONS, emf_tail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from flowless.runtime.engine import Halt, Node
    from flowless.runtime.host import Host
    from flowless.runtime.message import Message

_UNITS = {"Received": "Count", "Sent": "Count", "Errors": "Count", "Latency": "Milliseconds"}
_MOST_VALUES = 100
"""EMF's limit for one metric in one line."""


class BlockMetrics:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._meters: list[_Meter] = []

    def watch(self, nodes: Iterable[Node]) -> None:
        self._meters = [_Meter(self._host, node) for node in nodes]

    def flush(self) -> None:
        for meter in self._meters:
            meter.flush()


class _Meter:
    """Takes the place of a node's step."""

    def __init__(self, host: Host, node: Node) -> None:
        dimensions: dict[str, str] = {key: host.config[key] for key in DIMENSIONS}
        block = node.id if node.flow == dimensions["flow"] else f"{node.flow}:{node.id}"
        self._tail = emf_tail({**dimensions, "block": block}, _UNITS)
        self._write = host.write_log
        self._passes: list[tuple[float, bool, bool]] = []
        """Milliseconds, whether the message went on, and whether the block failed."""
        self._flushing = Lock()
        self._step, node.step = node.step, self._measure

    def _measure(self, message: Message) -> Halt:
        started, sent, failed = perf_counter(), False, True
        try:
            halt = self._step(message)
            sent, failed = halt != DROP, False
            return halt
        except Suspend as wait:
            sent, failed = wait.outcome != DROP, False
            raise
        finally:
            self._passes.append(((perf_counter() - started) * 1000, sent, failed))
            if len(self._passes) >= _MOST_VALUES:
                self.flush()

    def flush(self) -> None:
        with self._flushing:
            while passes := self._passes[:_MOST_VALUES]:
                del self._passes[: len(passes)]
                times, sent, failed = zip(*passes, strict=True)
                self._write(
                    f'{{"Received":{len(passes)},"Sent":{sum(sent)},"Errors":{sum(failed)},'
                    f'"Latency":[{",".join([f"{each:.3f}" for each in times])}],'
                    f'"_aws":{{"Timestamp":{int(time() * 1000)}{self._tail}'
                )
