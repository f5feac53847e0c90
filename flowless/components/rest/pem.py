"""Keys and certificates as they come out of environment variables."""

from __future__ import annotations

import re

_BLOCK = r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----"


def as_pem(text: str) -> str:
    """Its PEM blocks, with their line breaks back if those became spaces or `\\n`. Empty if it has none."""
    blocks = []
    for label, body in re.findall(_BLOCK, text.replace("\\r", "").replace("\\n", "\n"), re.DOTALL):
        # Only the headers of an encrypted key in OpenSSL's old form have a colon, and they need their lines.
        lines = body.strip().splitlines() if ":" in body else body.split()
        blocks.append("\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----\n"]))
    return "".join(blocks)
