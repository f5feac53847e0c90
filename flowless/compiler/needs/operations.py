"""What a function needs in order to be operated: its secrets' fetcher, its log level and its metrics."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowless.compiler.env_config import env_config
from flowless.runtime import tracing
from flowless.runtime.block_metrics import BlockMetrics
from flowless.runtime.logs import LEVEL_VARIABLE
from flowless.runtime.secrets import MAX_AGE_VARIABLE, Secrets
from flowless.runtime.xray import XRay

if TYPE_CHECKING:
    from flowless.compiler.service import Function, Service
    from flowless.language.problems import Problems


def finish(service: Service, problems: Problems) -> None:
    max_age = service.files.env.variables.get(MAX_AGE_VARIABLE)
    if max_age and max_age.value and not max_age.value.isdecimal():
        problems.add(max_age.at, f"the value of env {max_age.name} must be a whole number of seconds")
    for function in service.functions.values():
        _plan_tracing(function)
        if any("from" in entry for entry in function.config["env"].values()):
            function.config["secrets"] = Secrets
            _pass_on(function, MAX_AGE_VARIABLE)
        _pass_on(function, LEVEL_VARIABLE)
        if function.aws.events.topic:
            function.config["namedTopic"] = True
        if function.aws.events.log_text:
            function.config["eventLogText"] = True
        metrics = function.aws.metrics
        if metrics == "block":
            function.config["blockMetrics"] = BlockMetrics
        if function.aws.tracing:
            function.config["xray"] = XRay
        if stale_after(function):
            function.config["successes"] = ["ok", "stop", *["drop"] * function.needs.schedules.drop_succeeds]
        alarms = function.aws.alarms
        if alarms and metrics == "off" and (alarms.failures or stale_after(function)):
            problems.add(
                function.aws.at("metrics"),
                "the alarms on failures and staleness read the flow's metrics; turn those on, "
                "or set alarms.failures and alarms.staleAfter to 0",
            )


def _plan_tracing(function: Function) -> None:
    """Declaring the endpoint turns it on, so that one build serves stages with and without a value."""
    declared = function.service.files.env.variables
    if declared.keys() & {tracing.ENDPOINT, tracing.TRACES_ENDPOINT}:
        function.config["tracer"] = tracing.Tracer
        function.needs.requirements.add("opentelemetry-exporter-otlp-proto-http>=1.30")
        for name in (tracing.ENDPOINT, tracing.TRACES_ENDPOINT, tracing.HEADERS, tracing.RATIO):
            if name in declared:
                function.config["env"][name] = {
                    "secret": name == tracing.HEADERS,
                    **env_config(declared[name]),
                }


def _pass_on(function: Function, name: str) -> None:
    """Give the function a variable that the runtime itself reads, if the service declares it."""
    if (variable := function.service.files.env.variables.get(name)) and not variable.source:
        function.config["env"][name] = {**env_config(variable), "secret": False}


def stale_after(function: Function) -> float:
    """The seconds without a success at which its alarm fires, or 0."""
    alarms = function.aws.alarms
    return alarms.stale_after if alarms and function.needs.schedules.schedule else 0
