"""The AWS account of one local world, with the resources that its services need."""

from __future__ import annotations

import itertools
import json
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from flowless.compiler import names
from flowless.compiler.needs.state import TABLE_SCHEMA
from flowless.compiler.service import Service
from flowless.local.moto_server import REGION, moto_server
from flowless.runtime.aws.clients import Aws

if TYPE_CHECKING:
    from flowless.runtime.host import Clock

_numbers = itertools.count(1)


class Account:
    def __init__(self, services: Sequence[Service], clock: Clock) -> None:
        self.id = f"{next(_numbers):012}"
        self.clock = clock
        self.server = moto_server()
        self._services = services
        self._prepared: set[str] = set()
        self._created: set[str] = set()
        self._key = secrets.token_hex(10).upper()
        self.server.tenants[self._key] = self
        credentials = (self._key, "local")
        self.aws = Aws(REGION, self.id, endpoint_url=self.server.url, credentials=credentials, only_region=True)

    def replace(self, services: Sequence[Service]) -> None:
        with self.server.serving(self):
            self._services = services
            self._prepared.clear()

    def prepare(self, service: str) -> None:
        """Each of moto's services takes a while to load, so its resources wait for their first use."""
        if service not in self._prepared:
            self._prepared.add(service)
            create = {"dynamodb": self._create_table, "s3": self._create_bucket}.get(service)
            for each in self._services if create else ():
                create(each)

    def close(self) -> None:
        self.server.tenants.pop(self._key, None)

    def _is_new(self, name: str) -> bool:
        known = name in self._created
        self._created.add(name)
        return not known

    def _call(self, service: str, target: str, **params: Any) -> None:
        headers = {"X-Amz-Target": target, "Content-Type": "application/x-amz-json-1.0"}
        self.server.request(self, service, "POST", headers=headers, data=json.dumps(params))

    def _create_table(self, service: Service) -> None:
        if self._is_new(name := names.table_name(service.name, service.stage)):
            self._call("dynamodb", "DynamoDB_20120810.CreateTable", TableName=name, **TABLE_SCHEMA)

    def _create_bucket(self, service: Service) -> None:
        name = names.bucket_name(service.name, service.stage).format(account=self.id, region=REGION)
        if self._is_new(name):
            self.server.request(self, "s3", "PUT", f"/{name}")
