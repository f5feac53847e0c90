"""cel-python's grammar, completed to the whole of CEL, as a Lark parser."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import lark

from flowless.package_data import user_cache

_AMENDMENTS = r"""
%override relation_in: relation IN
%override member_dot: member "." ["?"] (IDENT | QUOTED_IDENT | PLACEHOLDER)
%override member_index: member "[" ["?"] expr "]"
%override list_lit: "[" (item ("," item)*)? ","? "]"
%override map_lit: "{" (entry ("," entry)*)? ","? "}"
%override literal: UINT_LIT | FLOAT_LIT | INT_LIT | STRING_LIT | PLACEHOLDER
item: ["?"] expr
entry: ["?"] expr ":" expr

IN.2: /in\b/
QUOTED_IDENT: /`[a-zA-Z0-9_.\/ -]+`/
PLACEHOLDER: /\$\{[A-Za-z_][A-Za-z0-9_]*\}(\.0\b)?/
%override FLOAT_LIT.4: /-?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)/
%override UINT_LIT.3: /(0[xX][0-9a-fA-F]+|[0-9]+)[uU]/
%override INT_LIT.2: /-?(0[xX][0-9a-fA-F]+|[0-9]+)/
%override STRING_LIT.2: /([bB]?[rR]|[rR][bB])/ RAW_TEXT | /[bB]?/ ESCAPED_TEXT
RAW_TEXT: /("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?!"")[^"\n\r]*"|'(?!'')[^'\n\r]*')/
ESCAPED_TEXT: /"{3}([^\\]|\\[\s\S])*?"{3}/ | /"(?!"")([^"\\\n\r]|\\.)*"/
            | /'{3}([^\\]|\\[\s\S])*?'{3}/ | /'(?!'')([^'\\\n\r]|\\.)*'/
"""


def load_parser(builder: object) -> lark.Lark:
    """A parser that calls the method of `builder` named after each rule."""
    # Importing celpy takes a third of a second, and only its grammar file is needed.
    spec = find_spec("celpy")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("flowless needs the cel-python package")
    grammar = Path(spec.origin).with_name("cel.lark").read_text(encoding="utf-8") + _AMENDMENTS

    def build(cache: Path | None) -> lark.Lark:
        return lark.Lark(
            grammar,
            parser="lalr",
            start="expr",
            keep_all_tokens=True,
            transformer=builder,
            cache=str(cache) if cache else False,
        )

    # The cache is a pickle, so it lives in a folder that only this user can write to.
    with contextlib.suppress(OSError, RuntimeError):
        folder = user_cache() / "parser"
        version = hashlib.sha256(f"{grammar}{lark.__version__}{sys.version_info[:2]}".encode()).hexdigest()
        cache = folder / version[:16]
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder):
            if cache.exists():
                return build(cache)
            # Written aside and moved, so that another process never reads half of it.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                parser = build(Path(scratch, "parser"))
                Path(scratch, "parser").replace(cache)
                return parser
    return build(None)


def _is_private(folder: Path) -> bool:
    status = folder.stat()
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
