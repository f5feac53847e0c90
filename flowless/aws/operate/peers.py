"""The deployed services that exchange messages with one, as far as the user's credentials reach."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flowless.aws.account import Account
from flowless.aws.deployed import DeployedStack
from flowless.language.problems import UserError


class _Peer(NamedTuple):
    service: str | None
    stage: str | None
    account: str
    region: str


def with_peers(
    stack: DeployedStack, profile: str | None, others: Sequence[str], say: Callable[[str], None]
) -> list[DeployedStack]:
    """The stack, those that it sends to or admits, and theirs. `say` hears of each that cannot be read."""
    home = stack.account
    profiles = {Account(other, home.region).id: other for other in others} | {home.id: profile}
    seen = {_Peer(stack.description["service"], stack.description["stage"], home.id, home.region)}
    stacks = [stack]
    for known in stacks:
        for peer in _peers_of(known):
            if peer in seen:
                continue
            seen.add(peer)
            try:
                if not (peer.service and peer.stage):
                    raise UserError("its `allow` entry names no service; run trace in the sender's folder")
                if peer.account not in profiles:
                    raise UserError("add --peer-profile with a profile of that account")
                account = Account(profiles[peer.account], peer.region)
                stacks.append(DeployedStack.find(account, peer.service, peer.stage))
            except UserError as error:
                say(f"cannot read {peer.service or 'the senders'} in account {peer.account}: {error}")
    return stacks


def _peers_of(stack: DeployedStack) -> Iterator[_Peer]:
    described, here = stack.description, stack.account
    senders = [entry for queue in described.get("queues", {}).values() for entry in queue["allow"]]
    for entry in (*described.get("remoteSubjects", {}).values(), *senders):
        account, region = entry["account"] or here.id, entry.get("region") or here.region
        yield _Peer(entry["service"], entry["stage"], account, region)
