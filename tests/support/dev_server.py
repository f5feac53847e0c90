"""Runs `flowless dev` as a user does."""

import json
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlencode

from tests.support.cli import FLOWLESS
from tests.support.ministack import request


class DevServer:
    def __init__(self, *args, port=0, cwd=None, log_as_json=False):
        self._command = [FLOWLESS, "dev", *map(str, args), "--port", str(port)] + ["--json"] * log_as_json
        self._cwd = cwd

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "stderr")
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            )
        line = self.process.stdout.readline().decode()
        assert line, f"flowless dev ended:\n{self.log}"
        self.url = json.loads(line)["url"] if "--json" in self._command else line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self.process.stdout.close()
            self._folder.cleanup()

    @property
    def log(self):
        return self._log.read_text()

    def http(self, method, path, body=None, headers=None):
        return request(self.port, method, path, body, headers)

    def control(self, name, /, **fields):
        """Press one of the inspector's buttons."""
        return self.http("POST", f"/_flowless/api/{name}", fields)

    def ask(self, name, **fields):
        """Read what the inspector's page reads."""
        answer = self.http("GET", f"/_flowless/api/{name}?{urlencode(fields)}")
        assert answer.status == 200, answer.body
        return answer.json()

    def updates(self, cursor=""):
        news = self.http("GET", f"/_flowless/api/updates?cursor={cursor}").json()
        for run in news["runs"]:
            run["events"] = list(map(json.loads, run["events"]))
        return news
