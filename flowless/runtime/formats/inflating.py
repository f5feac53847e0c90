"""Undoes a `Content-Encoding`."""

from __future__ import annotations

GZIP = b"\x1f\x8b"


class Overflow(ValueError):
    """The content expands past its limit."""


def inflate(data: bytes, content_encoding: str, limit: int) -> bytes:
    """Raises Overflow, or ValueError if the data is not compressed as it says."""
    codings = content_encoding.lower().replace(",", " ").split()
    if len(codings) > 3:
        raise ValueError("the body is compressed more than three times over")
    for coding in reversed(codings):
        if coding in ("gzip", "x-gzip", "deflate"):
            data = _inflate(data, limit)
        # Servers also put a charset or `none` there, which change nothing.
        elif coding in ("br", "zstd", "compress"):
            raise ValueError(f'the body has the Content-Encoding "{coding}"; gzip and deflate can be read')
    return data


def _inflate(data: bytes, limit: int) -> bytes:
    import zlib

    # Some servers leave zlib's header out of `deflate`.
    has_header = data.startswith(GZIP) or (
        int.from_bytes(data[:2]) % 31 == 0 and data[:1] in b"\x08\x18(8HXhx"
    )
    plain = bytearray()
    for _ in range(1_000):
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)
        try:
            plain += inflater.decompress(data, limit + 1 - len(plain))
        except zlib.error:
            break
        if len(plain) > limit:
            raise Overflow(f"the body expands past the limit of {limit:,} bytes")
        if not inflater.eof:
            break
        # A gzip stream may have several members.
        if not (data := inflater.unused_data):
            return bytes(plain)
    raise ValueError("the compressed body is damaged or cut short")
