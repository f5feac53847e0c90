"""A resource that a setting names and flowless does not make, such as a bus, a topic or a stream."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from flowless.compiler.iam import in_stack

if TYPE_CHECKING:
    from flowless.compiler.service import Service
    from flowless.compiler.site import Account, Site

_PLACE = r"arn:(?:aws[a-z-]*|\{partition\}):SERVICE:(?:[a-z0-9-]+|\{region\}):(?:[0-9]{12}|\{account\}):"
_MISSING = ("ResourceNotFoundException", "NotFound")


class ResourceType(NamedTuple):
    noun: str
    service: str
    prefix: str
    """What stands between the account and the name in its ARN."""
    name: str
    """A pattern for the rest of its ARN."""
    example: str = ""
    """The form of that rest, for a type that only its ARN can name."""


@dataclass(frozen=True)
class Outside:
    type: ResourceType
    key: str
    """The setting's."""
    template: str
    """Its ARN, perhaps with `{partition}`, `{region}` and `{account}` to fill in."""
    local_name: str
    """What local runs and suites call it: its name, or else that of its reference."""

    @property
    def arn(self) -> Any:
        """As CloudFormation."""
        return in_stack(self.template)

    @property
    def name(self) -> str:
        return self.template.split(":", 5)[5].removeprefix(self.type.prefix)

    def arn_in(self, account: Account) -> str:
        partition = account.client("sts").meta.partition
        return self.template.format(partition=partition, region=account.region, account=account.id)

    def region_in(self, account: Account) -> str:
        return self.arn_in(account).split(":")[3]

    def owner_in(self, account: Account) -> str:
        """The id of the account that owns the resource, when the service is deployed to `account`."""
        return self.arn_in(account).split(":")[4]

    @contextmanager
    def reporting_absence(self, site: Site, account: Account) -> Iterator[None]:
        """For the calls of a check."""
        from botocore.exceptions import ClientError

        try:
            yield
        except ClientError as error:
            if error.response.get("Error", {}).get("Code") not in _MISSING:
                raise
            advice = "if this stack makes it, refer to it as {Ref: ID}"
            site.problem(f"there is no {self.type.noun} {self.arn_in(account)}; {advice}", self.key)

    def check_key(self, site: Site, key_id: str | None, actions: str) -> None:
        """Warn if the resource has a KMS key of its owner's, and the function has no grant on any key."""
        granted = (action for each in site.function.aws.permissions for action in each.actions)
        if (
            key_id
            and "alias/aws/" not in key_id
            and not any(str(each).startswith("kms:") for each in granted)
        ):
            text = f"this {self.type.noun} is encrypted with {key_id}"
            site.warn(f"{text}; grant {actions} on that key under aws.permissions", self.key)


def outside(site: Site, type: ResourceType, key: str, written: str) -> Outside | None:
    """From a name in the stack's account and region, or an ARN. None after reporting a mistake."""
    template = written
    if not type.example and not written.startswith("arn:"):
        template = f"arn:{{partition}}:{type.service}:{{region}}:{{account}}:{type.prefix}{written}"
    if not re.fullmatch(_PLACE.replace("SERVICE", type.service) + type.prefix + type.name, template):
        example = f"arn:aws:{type.service}:REGION:ACCOUNT:{type.prefix}{type.example or 'NAME'}"
        what = "ARN" if type.example else "name, or its ARN"
        site.problem(f'"{key}" must be a {type.noun}\'s {what}: {example}', key)
        return None
    return Outside(type, key, template, local_name(site.service, type, written))


def local_name(service: Service, type: ResourceType, written: str) -> str:
    if reference := service.files.env.references.by_placeholder.get(written):
        target = reference.value if isinstance(reference.value, str) else next(iter(reference.value.values()))
        return "-".join(re.findall(r"[A-Za-z0-9_]+", str(target[0] if isinstance(target, list) else target)))
    return written.split(":", 5)[-1].removeprefix(type.prefix)
