"""Runs an expression as a bundle does: from the text of its generated module."""

from flowless.cel import compile_function


def module_text(source, **options):
    return compile_function(source, "run", **options).translation.module


def run(source, message, /, *extras, **options):
    namespace = {}
    exec(module_text(source, **options), namespace)
    return namespace["run"](message, *extras)
