from flowless.local.dev.workspace import Workspace
from tests.support.flows import write_service
from tests.support.waiting import eventually

SOURCE = """
    from pathlib import Path

    from flowless.plugin import Message, source

    def drive(world, function, stopped):
        log = Path(%r)
        is_first = not log.exists()
        with log.open("a", buffering=1) as file:
            print("start", file=file)
            if is_first:
                raise ConnectionError("no bell yet")
            world.host(function).call("ring")
            stopped.wait()
            print("stop", file=file)

    @source("door-bell", driver=drive)
    def door_bell():
        return lambda event, invocation: invocation.run(Message(invocation.host, event)).status
"""
FLOW = """
    flows:
      - name: answer
        source: {type: door-bell}
        process: [{type: log, settings: {message: 'body + " %s"'}}]
"""


def test_a_plugins_driver_plays_its_source_through_failures_and_reloads(tmp_path, tmp_path_factory, capsys):
    log = tmp_path_factory.mktemp("driver") / "log"
    workspace = Workspace(
        [write_service(tmp_path, FLOW % "once", **{"plugins/bell.py": SOURCE % str(log)})], "dev"
    )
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
    eventually(lambda: log.read_text().split() == ["start", "start", "stop", "start", "stop"])
