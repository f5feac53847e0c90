"""What a plan sees and can ask for. It is for build time only, and no bundle can import it."""

from flowless.cel import syntax
from flowless.cel.interpolation import Interpolation
from flowless.cel.parser import parse
from flowless.compiler import iam, markup_checks, names
from flowless.compiler.expressions import rewritten
from flowless.compiler.iam import in_stack
from flowless.compiler.needs.queues import DEFAULT_LISTENERS
from flowless.compiler.policies import delivery_policy
from flowless.compiler.private_files import is_private
from flowless.compiler.requirements import read_requirements
from flowless.compiler.service import Function
from flowless.compiler.site import Site
from flowless.compiler.tree import Block, Expression, Struct, SubFlow, Use
from flowless.language.problems import Position, counted, did_you_mean, unknown

__all__ = [
    "DEFAULT_LISTENERS",
    "Block",
    "Expression",
    "Function",
    "Interpolation",
    "Position",
    "Site",
    "Struct",
    "SubFlow",
    "Use",
    "counted",
    "delivery_policy",
    "did_you_mean",
    "iam",
    "in_stack",
    "is_private",
    "markup_checks",
    "names",
    "parse",
    "read_requirements",
    "rewritten",
    "syntax",
    "unknown",
]
