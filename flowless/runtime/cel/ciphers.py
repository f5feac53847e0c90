"""Authenticated encryption. Sealed data is a random 12-byte nonce, the ciphertext and a 16-byte tag."""

from __future__ import annotations

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

from flowless.runtime.cel.convert import to_bytes
from flowless.runtime.cel.encoders import base64_decode
from flowless.runtime.errors import EvaluationError

_NONCE_SIZE = 12


def _cipher(key: str | bytes, name: str, function: str) -> AESGCM | ChaCha20Poly1305:
    secret = to_bytes(key)
    try:
        return AESGCM(secret) if name == "Aes" else ChaCha20Poly1305(secret)
    except ValueError:
        sizes = "16, 24 or 32" if name == "Aes" else "32"
        raise EvaluationError(f"{function}(): the key must have {sizes} bytes, not {len(secret)}") from None


def encrypt(data: str | bytes, key: str | bytes, name: str) -> bytes:
    nonce = os.urandom(_NONCE_SIZE)
    return nonce + _cipher(key, name, f"to{name}").encrypt(nonce, to_bytes(data), None)


def decrypt(data: str | bytes | dict[str, str], key: str | bytes, name: str) -> bytes:
    """Bytes are raw content in a body, and base64 in a variable or a field."""
    cipher = _cipher(key, name, f"from{name}")
    if isinstance(data, dict):
        data = str(data.get("rawData", ""))
    try:
        sealed = base64_decode(data) if isinstance(data, str) else data
        return cipher.decrypt(sealed[:_NONCE_SIZE], sealed[_NONCE_SIZE:], None)
    except (InvalidTag, ValueError, EvaluationError):
        raise EvaluationError(f"from{name}(): the key is wrong or the data is damaged") from None
