"""Checks that the secrets which functions will fetch are there."""

from __future__ import annotations

from botocore.exceptions import BotoCoreError, ClientError

from flowless.aws.account import Account, at_once, error_code
from flowless.compiler.service import Service
from flowless.runtime.aws.clients import region_of

_MISSING = ("ParameterNotFound", "ParameterVersionNotFound", "ResourceNotFoundException")


def missing_secrets(service: Service, account: Account) -> list[str]:
    """Only warnings, since the stack itself or a later step may create them."""
    sources = {
        name: entry["from"].partition("#")[0]
        for function in service.functions.values()
        for name, entry in function.config["env"].items()
        if "from" in entry
    }
    verdicts = at_once(lambda source: _is_missing(account, source), sources.values(), most=4)
    return [
        f"warning: env {name}: {source} does not exist, and the flows that use it cannot start until it does"
        for (name, source), is_missing in zip(sources.items(), verdicts, strict=True)
        if is_missing
    ]


def _is_missing(account: Account, source: str) -> bool:
    """False where the deployer may not look. Nothing is decrypted."""
    store, _, path = source.partition(":")
    client = account.client(store, region_of(path))
    try:
        if store == "secretsmanager":
            return "DeletedDate" in client.describe_secret(SecretId=path)
        client.get_parameter(Name=path, WithDecryption=False)
    except (BotoCoreError, ClientError) as error:
        return isinstance(error, ClientError) and error_code(error) in _MISSING
    return False
