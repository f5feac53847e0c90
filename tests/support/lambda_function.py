"""Runs an unpacked zip under awslambdaric, AWS's own runtime client."""

import json
import signal
import subprocess
import tempfile
import threading
import time
import zipfile
from pathlib import Path

from tests.support.environment import ACCOUNT, REGION, aws_env, refusing_url
from tests.support.lambda_api import TRACE_ID, Invocation, LambdaApi
from tests.support.tools import lambda_python


def unpack(zip_path, folder):
    with zipfile.ZipFile(zip_path) as archive:
        archive.extractall(folder)
    return Path(folder)


class LambdaFunction:
    """One execution environment. Entering it runs the init phase.

    The function sees Lambda's own variables, dummy credentials and `env`, and nothing of this process's
    environment. `extensions=False` refuses their registration. `freeze=True` stops the process between
    invocations, as Lambda does.
    """

    def __init__(self, folder, handler, env=None, *, name="function", extensions=True, freeze=False):
        self._folder = str(folder)
        self._handler = handler
        self._name = name
        self._env = env or {}
        self._extensions = extensions
        self._freeze = freeze

    @classmethod
    def from_build(cls, build, flow, env=None, **options):
        """The function of `flow` in the output folder of `flowless build`, where it is also unpacked."""
        entry = json.loads(Path(build, "manifest.json").read_text())["functions"][flow]
        folder = unpack(Path(build, entry["zip"]), tempfile.mkdtemp(prefix=f"{flow}-", dir=build))
        return cls(
            folder,
            entry["handler"],
            {**entry.get("environment", {}), **(env or {})},
            **{"name": flow, **options},
        )

    def __enter__(self):
        command = [lambda_python(), "-u", "-m", "awslambdaric", self._handler]
        self._api = LambdaApi(f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{self._name}", self._extensions)
        threading.Thread(target=self._api.serve_forever, args=(0.02,), daemon=True).start()
        env = {
            **aws_env(refusing_url()),
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._api.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": self._name,
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1024",
            "AWS_LAMBDA_INITIALIZATION_TYPE": "on-demand",
            "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{self._name}",
            "AWS_LAMBDA_LOG_STREAM_NAME": "stream",
            "AWS_EXECUTION_ENV": "AWS_Lambda_python3.13",
            "LAMBDA_TASK_ROOT": self._folder,
            "LANG": "C.UTF-8",
            "TZ": ":UTC",
            # Lambda's code folder is read-only.
            "PYTHONDONTWRITEBYTECODE": "1",
            **self._env,
        }
        self._log = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen(
            command, cwd=self._folder, env=env, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log
        )
        try:
            self._wait(self._api.idle, time.time() + 30, "the init phase")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._api.close()
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        """All that the function has printed."""
        return Path(self._log.name).read_text(errors="replace")

    @property
    def has_extension(self):
        return bool(self._api.extensions)

    def invoke(self, event, timeout=30, *, settle=True, trace_id=TRACE_ID):
        """Send an event, as JSON or bytes, and return its Invocation. Raises TimeoutError at the deadline.

        With `settle=False` this returns with the response, while the extension may still be working.
        """
        self.settle()
        payload = event if isinstance(event, bytes) else json.dumps(event).encode()
        invocation = Invocation(payload, time.time() + timeout, trace_id)
        if self._freeze:
            self.process.send_signal(signal.SIGCONT)
        self._api.begin(invocation)
        self._wait(lambda: invocation.responded_at, invocation.deadline, "the handler")
        if settle:
            self.settle()
        return invocation

    def settle(self):
        """Wait until the runtime and the extension have both asked for their next event."""
        if self._api.current:
            self._wait(self._api.idle, self._api.current.deadline, "the work after the response")
        if self._freeze:
            self.process.send_signal(signal.SIGSTOP)

    def _wait(self, done, deadline, what):
        with self._api.changed:
            while not self._api.changed.wait_for(done, 0.05):
                if self.process.poll() is not None:
                    raise RuntimeError(f"the runtime ended in {what}: {self._api.init_error}\n{self.log}")
                if time.time() > deadline:
                    self.process.kill()
                    raise TimeoutError(f"{what} ran past the deadline\n{self.log}")
