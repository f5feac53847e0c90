import shutil
import textwrap

import pytest

from tests.support.dev_server import DevServer
from tests.support.flows import write_service
from tests.support.waiting import eventually

SHOUT = """
    from flowless.plugin import block

    @block("shout")
    def shout():
        return lambda message: message.set_body("{}")
"""
QUEUED = """
    flows:
      - name: accept
        source: {type: http, settings: {path: /accept}}
        process:
          - {type: object-write, settings: {key: '"last"', value: body}}
          - {type: queue-dispatch, settings: {subject: '"work"'}}
      - name: last
        source: {type: http, settings: {path: /last}}
        process: [{type: object-read, settings: {key: '"last"'}}]
      - name: work
        source: {type: queue, settings: {subject: work}}
        process: [{type: %s, settings: {message: '"worked on " + body'}}]
"""


def flow(block, name="f", more=""):
    return f"{more}\nflows: [{{name: {name}, source: {{type: http, settings: {{path: /{name}}}}}, process: [{block}]}}]\n"


def payload(value):
    return f"{{type: set-payload, settings: {{value: '{value}'}}}}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_service(tmp_path_factory.mktemp("reload"), flow(payload(0)))


@pytest.fixture(scope="module")
def dev(folder):
    with DevServer(cwd=folder) as server:
        yield server


def answers(dev, expected, path="/f"):
    eventually(lambda: dev.http("GET", path).json() == expected, 10, f"the answer {expected}")


def test_every_way_of_saving_is_seen(dev, folder):
    for number in range(1, 4):
        write_service(folder, flow(payload(number)))
    answers(dev, 3)

    text = (folder / "flows.yaml").read_text().replace("'3'", "'4'")
    (folder / ".swap").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    (folder / ".swap").replace(folder / "flows.yaml")
    answers(dev, 4)

    (folder / "more.yml").write_text(flow(payload(5), "g"))
    answers(dev, 5, "/g")
    (folder / "more.yml").unlink()
    answers(dev, {"message": "Not Found"}, "/g")


def test_a_broken_save_keeps_the_last_good_version(dev, folder):
    write_service(folder, flow(payload(10)))
    answers(dev, 10)
    write_service(folder, flow(payload("1 +")))
    problem = eventually(lambda: dev.updates()["problem"])
    assert problem.startswith("flows.yaml:1:")
    eventually(lambda: problem.splitlines()[0] in dev.log)
    assert dev.http("GET", "/f").json() == 10
    write_service(folder, flow(payload(11)))
    answers(dev, 11)
    eventually(lambda: not dev.updates()["problem"])


def test_env_files_and_templates_are_watched_even_before_they_exist(dev, folder):
    more = "env: [{name: WHO, default: nobody}]\nresources: {templates: [{as: t, resource: text/t.txt}]}"
    write_service(folder, flow(payload('[env.WHO, templateResource("t")]'), more=more))
    eventually(lambda: "text/t.txt" in dev.updates()["problem"])
    (folder / "text").mkdir()
    for text in ("one", "two"):
        (folder / "text/t.txt").write_text(text)
        answers(dev, ["nobody", text])
    (folder / ".env").write_text("WHO=you")
    answers(dev, ["you", "two"])


def test_plugins_are_reloaded_and_cannot_end_the_server(dev, folder):
    write_service(folder, flow("{type: shout}"), **{"plugins/shout.py": SHOUT.format("one")})
    answers(dev, "one")
    (folder / "plugins/shout.py").write_text("raise SystemExit(3)")
    eventually(lambda: "SystemExit" in dev.updates()["problem"])
    (folder / "plugins/shout.py").write_text(textwrap.dedent(SHOUT.format("two")))
    answers(dev, "two")
    shutil.rmtree(folder / "plugins")
    eventually(lambda: "shout" in dev.updates()["problem"])


def test_the_projects_python_is_reloaded_and_a_broken_save_spares_a_flow_that_has_not_run(dev, folder):
    code = "print('imported {0}')\ndef go(body): return {0}"
    write_service(folder, flow("{type: python, function: lib.calc.go}"), **{"lib/calc.py": code.format(31)})
    answers(dev, 31)
    (folder / "lib/calc.py").write_text(code.format(32))
    eventually(lambda: "imported 32" in dev.log)
    (folder / "lib/calc.py").write_text("def go(")
    eventually(lambda: "SyntaxError" in dev.updates()["problem"])
    assert dev.http("GET", "/f").json() == 32


def test_files_that_are_not_the_services_cause_no_reload(dev, folder):
    write_service(folder, flow(payload(20)))
    answers(dev, 20)
    for name in ("a.log", "a_test.yaml", ".a.yaml"):
        (folder / name).write_text("tests: []")
    write_service(folder, flow(payload(21)))
    answers(dev, 21)
    eventually(
        lambda: [line for line in dev.log.splitlines() if "reloaded" in line][-1].endswith(": flows.yaml")
    )
    assert "a.log" not in dev.log


def test_state_and_dead_letters_outlast_a_reload_and_the_fix_takes_them(dev, folder):
    write_service(folder, QUEUED % "fail")
    eventually(lambda: dev.http("POST", "/accept", '"order 7"').status == 200)
    eventually(lambda: dev.updates()["queues"][0]["dead"] == 1)
    edition = dev.updates()["edition"]
    write_service(folder, QUEUED % "log")
    eventually(lambda: dev.updates()["edition"] != edition)
    assert dev.http("GET", "/last").json() == "order 7"
    assert dev.control("redrive", service="demo", queue="work").json()["redriven"] == 1
    eventually(lambda: "INFO work: worked on order 7" in dev.log)


def test_a_save_that_strands_a_message_is_warned_of(dev, folder):
    grouped = "{type: aggregate, correlation: '1', completionSize: '2'}, {type: log}"
    write_service(folder, flow(grouped, "rows"))
    eventually(lambda: dev.http("POST", "/rows", "1").status == 202)
    write_service(folder, flow(payload(1), "rows"))
    eventually(lambda: "holds 1 message in 1 open group, and that block is gone" in dev.log)
