"""What a plan sees and can ask for. It is for build time only, and no bundle can import it."""

from flowless.cel import syntax
from flowless.cel.interpolation import Interpolation
from flowless.cel.parser import parse
from flowless.compiler import iam, markup_checks, names
from flowless.compiler.expressions import rewritten
from flowless.compiler.formats import check_format_settings, plan_decoder, plan_layout, plan_record_decoder
from flowless.compiler.iam import in_stack
from flowless.compiler.needs import credentials
from flowless.compiler.needs.concurrency import invocations_within
from flowless.compiler.needs.queues import DEFAULT_LISTENERS, Kind, Queue
from flowless.compiler.needs.slips import Slip, Stop
from flowless.compiler.needs.subjects import Send
from flowless.compiler.outside import Outside, ResourceType, local_name, outside
from flowless.compiler.paths import parse_path
from flowless.compiler.policies import delivery_policy
from flowless.compiler.private_files import is_private
from flowless.compiler.requirements import read_requirements
from flowless.compiler.routing import METHODS, Endpoint
from flowless.compiler.service import Function, Service
from flowless.compiler.site import Account, Site
from flowless.compiler.tree import (
    Block,
    EnvSetting,
    Expression,
    FlowTree,
    PlaceOf,
    Struct,
    SubFlow,
    Use,
    values_in,
)
from flowless.compiler.var_reads import reads_in, reads_of
from flowless.compiler.waits import waits_of
from flowless.language.nodes import Node
from flowless.language.problems import LoadError, Position, counted, did_you_mean, unknown
from flowless.language.schedule import Period, check_timezone, read_schedule
from flowless.language.yaml_reader import parse_yaml

__all__ = [
    "DEFAULT_LISTENERS",
    "METHODS",
    "Account",
    "Block",
    "Endpoint",
    "EnvSetting",
    "Expression",
    "FlowTree",
    "Function",
    "Interpolation",
    "Kind",
    "LoadError",
    "Node",
    "Outside",
    "Period",
    "PlaceOf",
    "Position",
    "Queue",
    "ResourceType",
    "Send",
    "Service",
    "Site",
    "Slip",
    "Stop",
    "Struct",
    "SubFlow",
    "Use",
    "check_format_settings",
    "check_timezone",
    "counted",
    "credentials",
    "delivery_policy",
    "did_you_mean",
    "iam",
    "in_stack",
    "invocations_within",
    "is_private",
    "local_name",
    "markup_checks",
    "names",
    "outside",
    "parse",
    "parse_path",
    "parse_yaml",
    "plan_decoder",
    "plan_layout",
    "plan_record_decoder",
    "read_requirements",
    "read_schedule",
    "reads_in",
    "reads_of",
    "rewritten",
    "syntax",
    "unknown",
    "values_in",
    "waits_of",
]
