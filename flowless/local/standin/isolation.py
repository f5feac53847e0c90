"""Keeps local accounts apart in the one moto that they share. Each has its own clock and bucket names."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from moto.core.base_backend import BackendDict
from moto.core.responses import BaseResponse
from moto.sqs import models as sqs_models

if TYPE_CHECKING:
    from flowless.local.standin.account import Account

accounts: dict[str, Account] = {}
"""Those that are open, by access key."""


class _Current(threading.local):
    account: Account | None = None


_current = _Current()
_lock = threading.RLock()


@contextmanager
def acting_as(account: Account, service: str = "") -> Iterator[None]:
    """Lock moto and make this its current account. Its conditional writes are not safe between threads."""
    with _lock, _own_bucket_names(account) if service == "s3" else nullcontext():
        outer, _current.account = _current.account, account
        try:
            yield
        finally:
            _current.account = outer


@contextmanager
def _own_bucket_names(account: Account) -> Iterator[None]:
    from moto.s3.models import s3_backends

    shared, s3_backends.bucket_accounts = s3_backends.bucket_accounts, account.bucket_owners
    try:
        yield
    finally:
        s3_backends.bucket_accounts = shared


def _time() -> float:
    return _current.account.clock.time() if _current.account else time.time()


def _account_id(handler: BaseResponse) -> str:
    return _current.account.id if _current.account else _motos_account_id(handler)


def _reset_the_others() -> None:
    """The `mock_aws` of a user's own tests would empty every account as it starts and ends."""
    with _lock:
        in_use, ids = BackendDict._instances, [account.id for account in accounts.values()]  # type: ignore[misc]
        kept = [(each, {id: each.pop(id) for id in ids if id in each}) for each in in_use]
        _motos_reset()
        for backends, own in kept:
            backends.update(own)
            in_use.append(backends)


_motos_reset = BackendDict.reset
BackendDict.reset = staticmethod(_reset_the_others)  # type: ignore[method-assign]
# moto has no setting for its clock, and lets a MOTO_ACCOUNT_ID in the user's shell outrank a request's.
_motos_account_id = BaseResponse.get_current_account
BaseResponse.get_current_account = _account_id  # type: ignore[assignment,method-assign]
vars(sqs_models).update(unix_time=_time, unix_time_millis=lambda: _time() * 1000)
