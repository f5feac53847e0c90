"""IP addresses and CIDR ranges."""

from __future__ import annotations

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_interface, ip_network

from flowless.runtime.cel.convert import cannot_convert
from flowless.runtime.cel.kinds import Boxed
from flowless.runtime.errors import EvaluationError

_BROADCAST = IPv4Address("255.255.255.255")
_LINK_LOCAL_MULTICAST = ip_network("224.0.0.0/24")


class Ip(Boxed):
    __slots__ = ()
    kind = "ip"


class Cidr(Boxed):
    """Keeps the address as it was written, host bits included."""

    __slots__ = ()
    kind = "cidr"


def _address(text: str, source: str, kind: str) -> IPv4Address | IPv6Address:
    if "%" in text:
        raise cannot_convert(source, kind, "a zone is not allowed")
    try:
        address = ip_address(text)
    except ValueError:
        raise cannot_convert(source, kind) from None
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    if mapped and ("." in text or kind == "cidr"):
        raise cannot_convert(source, kind, "an IPv4-mapped IPv6 address is not allowed")
    return mapped or address


def to_ip(text: str | Ip) -> Ip:
    return text if isinstance(text, Ip) else Ip(_address(text, text, "ip"))


def to_cidr(text: str | Cidr) -> Cidr:
    if isinstance(text, Cidr):
        return text
    start, _, length = text.partition("/")
    address = _address(start, text, "cidr")
    if not re.fullmatch("0|[1-9][0-9]{0,2}", length) or int(length) > address.max_prefixlen:
        raise cannot_convert(text, "cidr", f"the prefix length must be from 0 to {address.max_prefixlen}")
    return Cidr(ip_interface(text))


def is_ip(text: str) -> bool:
    try:
        return bool(to_ip(text))
    except EvaluationError:
        return False


def is_cidr(text: str) -> bool:
    try:
        return bool(to_cidr(text))
    except EvaluationError:
        return False


def is_canonical(text: str) -> bool:
    return str(to_ip(text)) == text


def family(ip: Ip) -> int:
    return int(ip.value.version)


def is_in_class(ip: Ip, test: str) -> bool:
    address = ip.value
    match test:
        case "isUnspecified":
            return bool(address.is_unspecified)
        case "isLoopback":
            return bool(address.is_loopback)
        case "isLinkLocalUnicast":
            return bool(address.is_link_local)
        case "isLinkLocalMulticast":
            return (
                address in _LINK_LOCAL_MULTICAST
                if address.version == 4
                else int(address) >> 112 & 0xFF0F == 0xFF02
            )
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not (special or address == _BROADCAST)


def contains_ip(cidr: Cidr, ip: str | Ip) -> bool:
    return to_ip(ip).value in cidr.value.network


def contains_cidr(cidr: Cidr, other: str | Cidr) -> bool:
    inner, outer = to_cidr(other).value.network, cidr.value.network
    return bool(inner.version == outer.version and inner.subnet_of(outer))


def address_of(cidr: Cidr) -> Ip:
    return Ip(cidr.value.ip)


def masked(cidr: Cidr) -> Cidr:
    return Cidr(ip_interface(str(cidr.value.network)))


def prefix_length(cidr: Cidr) -> int:
    return int(cidr.value.network.prefixlen)
