"""Hands spans to OpenTelemetry's exporter. Importing this module imports its SDK."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags
from opentelemetry.util.re import parse_env_headers

from flowless import __version__
from flowless.runtime.tracing import ENDPOINT, HEADERS, TRACES_ENDPOINT, Span

if TYPE_CHECKING:
    from flowless.runtime.host import Host

_SCOPE = InstrumentationScope("flowless", __version__)


def export(host: Host, runs: list[tuple[str, list[Span]]], seconds: float) -> bool:
    """Each run is its trace's id, and its spans with its own first."""
    env = host.env
    url = env.get(TRACES_ENDPOINT) or f"{env[ENDPOINT].rstrip('/')}/v1/traces"
    spans = [span for trace_id, each in runs for span in _readable(host, int(trace_id, 16), each)]
    # Rounded, so that the exporter and its connection are kept.
    timeout = int(seconds * 10) / 10
    return (
        timeout > 0
        and _exporter(url, env.get(HEADERS, ""), timeout).export(spans) is SpanExportResult.SUCCESS
    )


@lru_cache(maxsize=2)
def _exporter(url: str, headers: str, timeout: float) -> OTLPSpanExporter:
    return OTLPSpanExporter(url, headers=dict(parse_env_headers(headers, liberal=True)), timeout=timeout)


@lru_cache(maxsize=1)
def _resource(host: Host) -> Resource:
    facts = {
        "service.name": os.environ.get("OTEL_SERVICE_NAME") or host.service,
        "deployment.environment.name": host.config["stage"],
        "faas.name": os.environ.get("AWS_LAMBDA_FUNCTION_NAME", ""),
    }
    return Resource.create(facts)


def _readable(host: Host, trace_id: int, spans: list[Span]) -> Iterator[ReadableSpan]:
    root_kind = SpanKind.SERVER if host.config["synchronous"] else SpanKind.CONSUMER
    sampled = TraceFlags(TraceFlags.SAMPLED)
    for span in spans:
        is_run = span is spans[0]
        yield ReadableSpan(
            span.name,
            SpanContext(trace_id, int(span.id, 16), False, sampled),
            SpanContext(trace_id, int(span.parent, 16), is_run, sampled) if span.parent else None,
            _resource(host),
            span.attributes,
            kind=root_kind if is_run else SpanKind.INTERNAL,
            status=Status() if span.error is None else Status(StatusCode.ERROR, span.error),
            start_time=int(span.start * 1e9),
            end_time=int(span.end * 1e9),
            instrumentation_scope=_SCOPE,
        )
