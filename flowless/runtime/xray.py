"""For `aws.tracing`: X-Ray subsegments for the handler, each block, and each call of a boto3 client."""

from __future__ import annotations

from functools import partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from flowless.runtime.engine import Halt, Node, Step
    from flowless.runtime.message import Message


class XRay:
    """No body, error text or URL is recorded, since any of them can hold a secret."""

    def __init__(self, service: str) -> None:
        # Not at the top, since the compiler imports this module. The bundler needs to see both names.
        import aws_xray_sdk  # noqa: F401
        from aws_lambda_powertools import Tracer

        self._tracer = Tracer(service, patch_modules=["botocore"])

    def traced(self, handle: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return self._tracer.capture_lambda_handler(handle, capture_response=False, capture_error=False)

    def watch(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            node.step = partial(self._run, node, node.step)

    def _run(self, node: Node, step: Step, message: Message) -> Halt:
        recorder: Any = self._tracer.provider
        if (subsegment := recorder.begin_subsegment(f"{node.flow}:{node.id}")) is None:
            return step(message)
        try:
            subsegment.put_annotation("block", node.label)
            return step(message)
        except Exception:
            subsegment.add_fault_flag()
            raise
        finally:
            recorder.end_subsegment()
