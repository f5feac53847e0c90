"""Runs an expression as a bundle does: from the text of its generated module."""

import ast

from flowless.cel import compile_function


def module_text(source, **options):
    return ast.unparse(ast.Module(compile_function(source, "run", **options).statements, []))


def run(source, message, /, *extras, **options):
    namespace = {}
    exec(module_text(source, **options), namespace)
    return namespace["run"](message, *extras)
