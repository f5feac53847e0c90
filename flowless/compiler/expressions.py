"""Compiles the expressions and templates in a service's files, and locates their mistakes."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from pathlib import PurePath

from flowless.cel import ExpressionError, ExpressionFunction, compile_function
from flowless.cel.interpolation import Interpolation
from flowless.cel.syntax import Node as Tree
from flowless.compiler.tree import Expression, Template
from flowless.language.loader import ServiceFiles
from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems
from flowless.runtime.formats.media_types import content_type_of
from flowless.runtime.markup.languages import language_of

_PROSE = re.compile(r"(?!body\b|vars\b)\w[\w,]* [\w ,!-]{1,80}\.?")
_INTERPOLATION = re.compile(r"(\{\{|\$\{) *(body|vars|env)\b")
_CEL_SOURCE = re.compile(r"""["'\[{(!]|(body|vars|env)\b[.\[]|\w+\(""")


@lru_cache(maxsize=20_000)
def _compile(
    source: str, result: str, extra: tuple[str, ...], message: bool, context: str
) -> tuple[str, ExpressionFunction]:
    # Named by content, so that an edit to one flow leaves every other flow's bundle unchanged.
    name = "e_" + hashlib.sha256(ascii((source, result, extra, message, context)).encode()).hexdigest()[:12]
    return name, compile_function(source, name, result=result, extra=extra, message=message, context=context)


def _advice(source: str) -> str:
    """For a value that was meant as text."""
    if _INTERPOLATION.search(source):
        return """; to put a value in text, write '"Order " + string(body.id)'"""
    return f"; for text, add quotes inside the value: \"'{source}'\"" if _PROSE.fullmatch(source) else ""


def rewritten(expression: Expression, tree: Tree, problems: Problems) -> Expression | None:
    """The expression with another tree, which reads the same env and templates."""
    name = f"{expression.name}_pieces"
    try:
        translation = expression.function.translation.rewritten(name, tree)
    except ExpressionError as error:
        problems.add(expression.node.position_of(error.offset), error.message)
        return None
    function = expression.function._replace(translation=translation)
    return Expression(expression.source, name, function, expression.node)


def _language_of_file(path: str) -> str:
    """`page.html.tmpl` is HTML too."""
    types = (content_type_of(f"file{suffix}") for suffix in reversed(PurePath(path).suffixes))
    return language_of(next(filter(None, types), ""))


class Expressions:
    def __init__(self, files: ServiceFiles, problems: Problems) -> None:
        self._files = files
        self._problems = problems

    def read(
        self, node: Node, result: str, context: str, extra: tuple[str, ...] = (), message: bool = True
    ) -> Expression | None:
        try:
            name, function = _compile(node.text, result, extra, message, context)
        except ExpressionError as error:
            hint = _advice(node.text) if error.message.startswith("syntax error") else ""
            self._problems.add(node.position_of(error.offset), error.message + hint)
            return None
        env = self._files.env
        for variable, offset in function.placeholders.items():
            env.record_placeholder(variable, node, offset)
        self._warn_of_source_in_env(node, function)
        for variable, offset in function.env_required.items():
            env.check_declared(variable, node, offset)
        for template in function.templates - self._files.templates.keys():
            at = node.position_of(max(node.text.find(template), 0))
            self._problems.add(at, self._files.explain_missing_template(template))
        if function.all_templates and not self._files.templates:
            self._problems.add(node.at, "templateResource() needs a template under resources.templates")
        return Expression(node.text, name, function, node)

    def _warn_of_source_in_env(self, node: Node, function: ExpressionFunction) -> None:
        """Octo pastes a value into the source, so a file written for it may keep CEL in a variable."""
        for name, offset in function.bare_placeholders.items():
            variable = self._files.env.variables.get(name)
            if variable and _CEL_SOURCE.match(variable.value or ""):
                text = (
                    f"env {name} looks like CEL, but ${{{name}}} gives its value as text, and never runs it"
                )
                hint = f"; for a list or a map, write fromJson(env.{name})"
                self._problems.add(node.position_of(offset), text + hint, "warning")

    def read_templates(self) -> dict[str, Template]:
        templates = {}
        for name, entry in self._files.templates.items():
            text = self._files.read_resource(entry.resource, entry.at("resource"), self._problems)
            given = entry.content_type
            language = language_of(given) if given else _language_of_file(entry.resource)
            templates[name] = self._template(
                name, text or "", str(self._files.folder_of(entry.at()) / entry.resource), language
            )
        return templates

    def _template(self, name: str, text: str, file: str, language: str) -> Template:
        spans = {}
        parts: list[str | Expression] = []
        lines = text.split("\n")
        done, line = 0, 1
        while (start := text.find("{{", done)) >= 0:
            line += text.count("\n", done, start)
            at = Position(file, line, start + 2 - text.rfind("\n", 0, start))
            if (end := text.find("}}", start + 2)) < 0:
                self._problems.add(at, 'this "{{" has no "}}"')
                break
            source = text[start + 2 : end]
            expression = self.read(Node(source, at, source, lines=lines), "text", f'template "{name}"')
            if expression:
                span = Interpolation(expression.tree, hands_on=False)
                if expression := rewritten(expression, span.span(), self._problems):
                    spans[expression] = span
            parts += [text[done:start], expression or ""]
            done, line = end + 2, line + source.count("\n")
        return Template([part for part in (*parts, text[done:]) if part], spans, language)
