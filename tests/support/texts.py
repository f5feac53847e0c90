"""Seeded texts made of what markup, URLs, headers and SQL give a meaning to."""

import random

_PIECES = [
    *"<>&\"'`\\/?#%+=;:,|{}[]()$@*- .\t\r\naZ09éß€😀\u2028\x85\x7f",
    *(
        "\r\n",
        "<b>",
        "</script>",
        "<!--",
        "-->",
        "]]>",
        "&amp;",
        "&#13;",
        "%20",
        "%2F",
        "%s",
        "{{ 1 }}",
        "${A}",
    ),
    *(
        '", "role": "admin',
        "=1+1,Jr",
        "R&D",
        "7?x=",
        "'; DROP TABLE t; --",
        "$1",
        "null",
        "\\u0041",
        "X-Evil: 1",
    ),
]


def texts(seed, count):
    """Each has one to five pieces."""
    chance = random.Random(seed)
    return ["".join(chance.choices(_PIECES, k=chance.randint(1, 5))) for _ in range(count)]
