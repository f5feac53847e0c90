"""Checks a `sql` block's query and its `database` connector."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path, PurePosixPath

from flowless.components.sql import sqlite
from flowless.components.sql.connector import place_in_bundle
from flowless.components.sql.postgres_driver import open_postgres
from flowless.components.sql.postgres_tls import RDS_REMEDY, is_rds
from flowless.plugin.planning import EnvSetting, Expression, Site, Use, counted
from flowless.plugin.project import BUNDLE_FOLDER

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?\*/ )
    | [eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | `[^`]*` | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)
    | (?P<placeholder> \$\d+ | \?\d* )
    | (?P<word> \w[\w$]* ) | (?P<end> ; ) | \S""",
    re.VERBOSE | re.DOTALL,
)
_READING = {"select", "with", "values", "table", "show"}
_WRITING = {"insert", "update", "delete", "merge", "into"}
_TRANSACTION_CONTROL = {"begin", "start", "commit", "end", "rollback", "abort"}
_WITH_A_BODY = {"trigger", "function", "procedure"}
_INSERT = re.compile(
    r"insert into (?P<table>\S+(?: \. \S+)*)(?: as \S+)?(?: \( [^()]* \))? values (?P<row>\(.*?\))"
    r"(?P<tail> on conflict .*)?"
)
_BEFORE_A_BRACKET = {"and", "cast", "coalesce", "conflict", "gen_random_uuid", "greatest", "in", "least"}
_BEFORE_A_BRACKET |= {"lower", "now", "nullif", "or", "set", "trim", "upper", "values", "where"}
"""Keywords, and functions that read no table."""
_PASSWORD = re.compile(r"://[^/@:]*:[^@]+@|\bpassword\s*=")


def plan_database(site: Site, *, driver: str, dsn: str | EnvSetting, password: str | EnvSetting) -> None:
    if driver == "sqlite":
        site.provide(open_database=sqlite.open_database)
        return
    site.provide(open_database=open_postgres)
    site.require_extra("postgres", "psycopg", "psycopg[binary]>=3.2")
    _plan_authorities(site)
    if isinstance(dsn, str) and _PASSWORD.search(dsn):
        site.warn('a password written here is in the bundle for all to read; take "dsn" from ${ENV}', "dsn")
    if password and isinstance(password, str):
        site.warn("a password written here is in the bundle for all to read; take it from ${ENV}", "password")


def _plan_authorities(site: Site) -> None:
    name, dsn = site.settings.ca_file, site.known(site.settings.dsn) or ""
    if not name:
        if any(map(is_rds, re.findall(r"[\w.-]+", dsn))) and not re.search("sslmode|sslrootcert", dsn):
            site.warn(
                f"the server's certificate is verified, and RDS has its own authorities; {RDS_REMEDY}", "dsn"
            )
    elif site.read_file(name, "caFile") is not None:
        import ssl

        files = site.service.files
        path = files.folder_of(site.position("caFile")) / name
        try:
            ssl.create_default_context(cafile=path)
        except ssl.SSLError:
            site.problem(f'"{name}" holds no certificate in PEM form that OpenSSL can read', "caFile")
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            site.problem('"caFile" must be a path from the flow file\'s folder, without ".."', "caFile")
        from_root = Path(os.path.relpath(path, files.root)).as_posix()
        site.provide(ca_file=from_root)
        site.needs.files[place_in_bundle(from_root)] = path


def plan_sql(
    site: Site,
    *,
    connector: Use,
    exec: bool,
    single: bool,
    query: str,
    args: Sequence[Expression] | None,
    each: Expression | None,
) -> None:
    driver = connector.settings.driver
    if exec and single:
        site.problem('"exec" gives a count and "single" gives a row; choose one', "single")
    statements = _statements(query)
    count = len(args or ())
    words = [[token["word"].lower() for token in tokens if token["word"]] or [""] for tokens in statements]
    if not statements:
        site.problem("the query has no statement", "query")
    elif any(first in _TRANSACTION_CONTROL for first, *_ in words):
        site.problem('each sql block is one transaction already; use "each" for many rows', "query")
    elif len(statements) > 1 and (count or each):
        site.problem('a query with "args" or "each" must be a single statement', "query")
    else:
        reads_only = all(found[0] in _READING and not _WRITING.intersection(found) for found in words)
        parts = tuple(_numbered(site, tokens, count, driver) for tokens in statements)
        site.provide(query="", parts=parts, reads_only=reads_only)
        if driver == "postgres" and each and count:
            site.provide(insert=_repeatable_insert(parts[0]))
        if driver == "sqlite":
            _bundle_sqlite(site, reads_only)


def _statements(query: str) -> list[list[re.Match[str]]]:
    """The tokens of each statement, without comments."""
    statements: list[list[re.Match[str]]] = [[]]
    depth = 0
    for token in _TOKEN.finditer(query):
        if token["end"] and not depth:
            statements.append([])
        elif not token["comment"]:
            statements[-1].append(token)
            word, first = token[0].lower(), statements[-1][0][0].lower()
            # The body of a trigger or a function has semicolons of its own.
            if first == "create" and any(early[0].lower() in _WITH_A_BODY for early in statements[-1][:5]):
                depth = max(depth + (word in ("begin", "case")) - (word == "end"), 0)
    return [tokens for tokens in statements if tokens]


def _numbered(site: Site, tokens: list[re.Match[str]], count: int, driver: str) -> str:
    """The statement, with its placeholders as the driver takes them."""
    marks = [token for token in tokens if token["placeholder"]]
    dollars = [mark for mark in marks if mark[0][0] == "$"]
    # In PostgreSQL, ? is also an operator on JSON.
    if dollars or (driver == "postgres" and not count):
        marks = dollars
    # In a function's body, $1 is the function's own argument.
    if tokens[0][0].lower() == "create" and not count:
        marks = []
    numbers = [int(mark[0][1:] or index) for index, mark in enumerate(marks, 1)]
    if set(numbers) != set(range(1, count + 1)):
        unused = min(set(range(1, count + 1)) - set(numbers), default=0)
        wanted = max(numbers, default=0)
        mismatch = f'the query takes {counted(wanted, "argument")}, and "args" has {count}'
        site.problem(mismatch if wanted != count else f"the query does not use ${unused or 1}", "query")
    query, position, text = tokens[0].string, tokens[0].start(), ""
    for mark, number in zip(marks, numbers, strict=True):
        text += f"{query[position : mark.start()]}{'$' if driver == 'postgres' else '?'}{number}"
        position = mark.end()
    return text + query[position : tokens[-1].end()]


def _repeatable_insert(query: str) -> tuple[str, str, list[str | int], str] | None:
    """The arguments of an `Insert`, if many rows in one statement do what a statement for each would."""
    [tokens] = _statements(query)
    # One word for each token, so that quoted text cannot pass for syntax.
    words = [token[0].lower() if token["word"] or len(token[0]) == 1 else "_" for token in tokens]
    outline = " ".join(words)
    if not (found := _INSERT.fullmatch(outline)) or {"select", "table", "returning"}.intersection(words):
        return None
    name_end, first, last = (outline.count(" ", 0, at) for at in (found.end("table"), *found.span("row")))
    row, tail = tokens[first : last + 1], tokens[last + 1 :]
    depths = accumulate((token[0] == "(") - (token[0] == ")") for token in row[:-1])
    calls = {
        a[0].lower() for a, b in pairwise(tokens[first:]) if b[0] == "(" and (a["word"] or a[0][0] == '"')
    }
    if 0 in depths or calls - _BEFORE_A_BRACKET or any(_is_argument(token) for token in tail):
        return None
    pieces: list[str | int] = []
    position = row[0].start()
    for token in filter(_is_argument, row):
        pieces += [query[position : token.start()], int(token[0][1:])]
        position = token.end()
    pieces.append(query[position : row[-1].end()])
    table = "".join(token[0] for token in tokens[2 : name_end + 1])
    return table, query[: row[0].start()], pieces, query[row[-1].end() :]


def _is_argument(token: re.Match[str]) -> bool:
    return bool(token["placeholder"]) and token[0][0] == "$"


def _bundle_sqlite(site: Site, reads_only: bool) -> None:
    from flowless.components.sql.sqlite import path_of

    dsn, root = site.settings.connector.settings.dsn, site.service.files.root
    path = PurePosixPath(path_of(dsn)) if isinstance(dsn, str) else None
    if not reads_only:
        reason = "this writes to SQLite, and a function's files vanish; deploy with driver: postgres"
    elif path is None or path.is_absolute() or ".." in path.parts or not (root / path).is_file():
        reason = (
            f'a deployed function reads SQLite only from a file in {root} that "dsn" names without ${{ENV}}'
        )
    elif (log := root / f"{path}-wal").is_file() and log.stat().st_size:
        reason = f"{path} has changes in {log.name} that a bundle would miss; close what has it open"
    else:
        site.needs.files[f"{BUNDLE_FOLDER}/{path}"] = root / path
        return
    site.needs.local_only.append((site.position("query"), reason))
