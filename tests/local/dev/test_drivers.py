import sys
import textwrap

import pytest

from flowless.local.dev import drivers
from flowless.local.dev.workspace import Workspace
from tests.support.flows import write_service
from tests.support.waiting import eventually

SOURCE = """
    from flowless.plugin import Message, source

    @source("door-bell")
    def door_bell():
        return lambda event, invocation: invocation.run(Message(invocation.host, event)).status
"""
DRIVER = """
    drives = []

    def drive(world, function, stopped):
        drives.append("start")
        if len(drives) == 1:
            raise ConnectionError("no bell yet")
        world.host(function).call("ring")
        stopped.wait()
        drives.append("stop")
"""
FLOW = """
    flows:
      - name: answer
        source: {type: door-bell}
        process: [{type: log, settings: {message: 'body + " %s"'}}]
"""


@pytest.fixture
def driver(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("drivers")
    (folder / "door_bell.py").write_text(textwrap.dedent(DRIVER))
    monkeypatch.setattr(drivers, "__path__", [*drivers.__path__, str(folder)])
    yield f"{drivers.__name__}.door_bell"
    del sys.modules[f"{drivers.__name__}.door_bell"]


def test_one_new_file_drives_a_source_through_failures_and_reloads(tmp_path, driver, capsys):
    workspace = Workspace([write_service(tmp_path, FLOW % "once", **{"plugins/bell.py": SOURCE})], "dev")
    said = []

    def has_said(text):
        said.append(capsys.readouterr().err)
        return text in "".join(said)

    workspace.start()
    try:
        eventually(lambda: has_said("ring once"))
        write_service(tmp_path, FLOW % "again")
        eventually(lambda: has_said("ring again"))
    finally:
        workspace.close()
    assert has_said("the source of answer failed, and is tried again: ConnectionError: no bell yet")
    eventually(lambda: sys.modules[driver].drives == ["start", "start", "stop", "start", "stop"])
