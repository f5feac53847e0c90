"""Tells servers on this machine from all others, without a name lookup."""

from __future__ import annotations

from ipaddress import ip_address

CONNECTING = "flowless.connect"
"""An audit event, with the host. It is raised for drivers in C, whose sockets Python cannot see."""


def is_loopback(host: str) -> bool:
    name = host.lower().removesuffix(".").strip("[]")
    try:
        address = ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
