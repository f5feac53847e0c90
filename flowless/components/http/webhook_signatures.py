"""How each provider signs its webhooks."""

from __future__ import annotations

import hmac
from binascii import a2b_base64, b2a_base64

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence


class Scheme:
    """An HMAC-SHA256 of the body, and of the time where the provider signs one."""

    header = ""
    """The one with the signatures."""
    prefix = ""
    time_header = ""
    is_timed = False
    is_base64 = False

    def read(self, headers: Mapping[str, str]) -> tuple[str, str, list[str]]:
        """The request's time, what is signed before its body, and its signatures."""
        return "", "", [headers.get(self.header, "")]

    def key(self, secret: str) -> bytes:
        return secret.encode()

    def signature(self, secret: str, head: str, body: bytes) -> str:
        digest = hmac.digest(self.key(secret), head.encode(errors="replace") + body, "sha256")
        return self.prefix + (b2a_base64(digest, newline=False).decode() if self.is_base64 else digest.hex())

    def rejection_reason(
        self, headers: Mapping[str, str], body: bytes, secrets: Sequence[str], now: float, tolerance: float
    ) -> str:
        """Why the request is not the provider's. Empty if it is."""
        time, head, signatures = self.read(headers)
        if not any(signatures):
            return f"there is no signature in the header {self.header}"
        expected = [self.signature(secret, head, body).encode() for secret in secrets]
        given = [signature.encode(errors="replace") for signature in signatures]
        if not any(hmac.compare_digest(one, other) for one in expected for other in given):
            return "the signature fits no secret"
        if self.is_timed and not (time.isdecimal() and len(time) < 20 and abs(now - int(time)) <= tolerance):
            return f"the signed time is more than {tolerance:g}s from now"
        return ""

    def sign(self, secret: str, body: bytes, now: float) -> dict[str, str]:
        """The headers that the provider would send."""
        headers = {self.time_header: str(int(now))} if self.time_header else {}
        return {**headers, self.header: self.signature(secret, self.read(headers)[1], body)}


class GitHub(Scheme):
    header, prefix = "x-hub-signature-256", "sha256="


class Shopify(Scheme):
    header, is_base64 = "x-shopify-hmac-sha256", True


class Slack(Scheme):
    header, prefix, time_header, is_timed = "x-slack-signature", "v0=", "x-slack-request-timestamp", True

    def read(self, headers: Mapping[str, str]) -> tuple[str, str, list[str]]:
        time = headers.get(self.time_header, "")
        return time, f"v0:{time}:", [headers.get(self.header, "")]


class Stripe(Scheme):
    header, prefix, is_timed = "stripe-signature", "v1=", True

    def read(self, headers: Mapping[str, str]) -> tuple[str, str, list[str]]:
        fields = [field.strip() for field in headers.get(self.header, "").split(",")]
        time = next((field[2:] for field in fields if field.startswith("t=")), "")
        return time, f"{time}.", [field for field in fields if field.startswith(self.prefix)]

    def sign(self, secret: str, body: bytes, now: float) -> dict[str, str]:
        return {self.header: f"t={int(now)},{self.signature(secret, f'{int(now)}.', body)}"}


class Standard(Scheme):
    header, prefix, time_header = "webhook-signature", "v1,", "webhook-timestamp"
    is_timed = is_base64 = True

    def read(self, headers: Mapping[str, str]) -> tuple[str, str, list[str]]:
        # Svix, which many providers send through, has the same scheme under its own name.
        family = "svix" if self.header not in headers else "webhook"
        id, time, signatures = (
            headers.get(f"{family}-{name}", "") for name in ("id", "timestamp", "signature")
        )
        return time, f"{id}.{time}.", signatures.split()

    def key(self, secret: str) -> bytes:
        """Raises ValueError."""
        text = secret.removeprefix("whsec_").rstrip("=")
        try:
            return a2b_base64(text + "=" * (-len(text) % 4) if text else "=", strict_mode=True)
        except ValueError:
            raise ValueError(
                "a secret of Standard Webhooks is base64, with or without whsec_ before it"
            ) from None

    def sign(self, secret: str, body: bytes, now: float) -> dict[str, str]:
        id = f"msg_{hmac.digest(b'', body, 'sha256').hex()[:24]}"
        signature = self.signature(secret, f"{id}.{int(now)}.", body)
        return {"webhook-id": id, self.time_header: str(int(now)), self.header: signature}


SCHEMES = {
    "stripe": Stripe(),
    "github": GitHub(),
    "slack": Slack(),
    "shopify": Shopify(),
    "standard": Standard(),
}
