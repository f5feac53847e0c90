"""A whole emulated AWS, on which stacks deploy and functions run."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from tests.support.environment import ACCOUNT, REGION, aws_env, free_port
from tests.support.tools import find_python, venv
from tests.support.waiting import eventually


@dataclass
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


def request(port, method, path, body=None, headers=None, timeout=60):
    """One HTTP request to 127.0.0.1. A body that is not text or bytes goes as JSON."""
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    if body is not None and not isinstance(body, str | bytes):
        body = json.dumps(body)
        headers.setdefault("content-type", "application/json")
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request(method, path, body.encode() if isinstance(body, str) else body, headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())


class Ministack:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._clients = {}
        self.log = self._folder / "ministack.log"

    def __enter__(self):
        python = venv(
            "ministack", "ministack==1.5.33", "boto3==1.43.106", python=find_python() or sys.executable
        )
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # The defaults listen on all interfaces, open more ports, reach for Docker and check no IAM.
        # Functions inherit this environment.
        env = {
            "TMPDIR": str(self._folder),
            "BIND_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(self.port),
            "AUTH": "true",
            "IOT_MTLS_ENABLED": "0",
            "SFTP_ENABLED": "0",
            "DOCKER_HOST": f"unix://{self._folder}/none.sock",
            "MINISTACK_ACCOUNT_ID": ACCOUNT,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [python, "-m", "ministack"],
                env=env,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            eventually(self._is_ready, 60, "ministack's start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        # Functions are its children, so the whole group goes.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, f"ministack ended:\n{self.log.read_text()}"
        with contextlib.suppress(OSError):
            return request(self.port, "GET", "/_ministack/health").status == 200

    def env(self, account=ACCOUNT, region=REGION):
        """Variables that make a command act as the root of `account`."""
        return aws_env(self.url, account, region)

    def client(self, service, account=ACCOUNT, region=REGION):
        import boto3

        key = (service, account, region)
        if key not in self._clients:
            self._clients[key] = boto3.client(
                service,
                region,
                endpoint_url=self.url,
                aws_access_key_id=account,
                aws_secret_access_key="test",
            )
        return self._clients[key]

    def http(self, api_id, method, path, body=None, headers=None, timeout=60):
        """Call a deployed HTTP API, without resolving its host name."""
        headers = {"host": f"{api_id}.execute-api.localhost", **(headers or {})}
        return request(self.port, method, path, body, headers, timeout)

    def logs(self, group, account=ACCOUNT, region=REGION):
        """The lines of a log group so far."""
        pages = self.client("logs", account, region).get_paginator("filter_log_events")
        return [event["message"] for page in pages.paginate(logGroupName=group) for event in page["events"]]
