"""Hashes, HMAC, and comparison in constant time."""

from __future__ import annotations

import hashlib
import hmac

from flowless.runtime.cel.convert import to_bytes


def sha256(data: str | bytes) -> bytes:
    return hashlib.sha256(to_bytes(data)).digest()


def sign(key: str | bytes, data: str | bytes, algorithm: str) -> bytes:
    return hmac.digest(to_bytes(key), to_bytes(data), algorithm)


def secure_compare(left: str | bytes, right: str | bytes) -> bool:
    return hmac.compare_digest(to_bytes(left), to_bytes(right))
