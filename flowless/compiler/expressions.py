"""Compiles the expressions and templates in a service's files, and locates their mistakes."""

from __future__ import annotations

import hashlib
from functools import lru_cache

from flowless.cel import ExpressionError, Function, compile_function
from flowless.compiler.tree import Expression
from flowless.language.loader import ServiceFiles
from flowless.language.nodes import Node
from flowless.language.problems import Position, Problems, unknown


@lru_cache(maxsize=20_000)
def _compile(
    source: str, result: str, extra: tuple[str, ...], message: bool, context: str
) -> tuple[str, Function]:
    # Named by content, so that an edit to one flow leaves every other flow's bundle unchanged.
    name = "e_" + hashlib.sha256(ascii((source, result, extra, message, context)).encode()).hexdigest()[:12]
    return name, compile_function(source, name, result=result, extra=extra, message=message, context=context)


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
            self._problems.add(node.position_of(error.offset), error.message)
            return None
        env = self._files.env
        for variable, offset in function.placeholders.items():
            if env.check_declared(variable, at := node.position_of(offset)):
                env.in_use.setdefault(variable, at)
        for variable, offset in function.env_required.items():
            env.check_declared(variable, node.position_of(offset))
        for template in function.templates - self._files.templates.keys():
            at = node.position_of(max(node.text.find(template), 0))
            self._problems.add(at, unknown("template", template, self._files.templates))
        return Expression(node.text, name, function, node)

    def read_templates(self) -> dict[str, list[str | Expression]]:
        templates = {}
        for name, entry in self._files.templates.items():
            text = self._files.read_resource(entry.resource, entry.at("resource"), self._problems)
            templates[name] = self._template(name, text or "", str(self._files.root / entry.resource))
        return templates

    def _template(self, name: str, text: str, file: str) -> list[str | Expression]:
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
            parts += [text[done:start], expression or ""]
            done, line = end + 2, line + source.count("\n")
        return [part for part in (*parts, text[done:]) if part]
