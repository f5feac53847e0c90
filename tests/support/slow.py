"""Finds the tests that start another program, so that nobody has to remember to mark them as slow."""

import inspect
from functools import cache

_STARTERS = {
    "Cluster",
    "Database",
    "DevServer",
    "LambdaFunction",
    "Server",
    "cfn_lint",
    "chromium",
    "cli",
    "ministack",
    "simulate",
    "subprocess",
}


def starts_a_program(item):
    """Whether the test names one of those helpers, itself or through its module's fixtures and functions."""
    found, pending = set(), {item.originalname, *item.fixturenames}
    while pending:
        found |= pending
        pending = {used for name in pending for used in _names_used(item.module, name)} - found
    return bool(found & _STARTERS)


@cache
def _names_used(module, name):
    function = inspect.unwrap(vars(module).get(name))
    return function.__code__.co_names if inspect.isfunction(function) else ()
