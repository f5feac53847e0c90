import json
import shlex
import textwrap
from xml.etree import ElementTree

import pytest

import flowless
from tests.local.shop import SHOP
from tests.support.commands import command
from tests.support.flows import write_service


@pytest.fixture
def run(tmp_path):
    """The suite's first case is on line 3."""

    def run(cases, *flags, flow="quote", more=""):
        suite = f"flow: {flow}\ncases:\n{textwrap.dedent(cases).strip()}\n{textwrap.dedent(more)}"
        write_service(tmp_path, SHOP, **{"flows_test.yaml": suite})
        return command("test", *flags, cwd=tmp_path)

    return run


def cases_of(done):
    return [case for suite in done.json()["suites"] for case in suite["cases"]]


def test_octos_format(run):
    done = run(
        """
        - name: prices a pair
          input: pair
          expect: {body: {total: 4.0}, vars: {sku: A7}, that: [size(eventID) == 32]}
          spies:
            quote.price: {count: 1, records: [{input: {that: ["body.qty == 2"]}, output: {body: {total: 4}}}]}
            quote.gate[then].discount: {count: 0}
        - name: a pricing fault answers 503
          input: pair
          mocks:
            quote.price: {default: {error: down}}
          expect: {vars: {httpStatus: 503}, that: ['vars.error.block == "price"']}
          spies: {quote.price: {records: [{error: down}]}}
        - name: has the file's mock
          input: pair
          expect: {vars: {mocked: true}}
        - name: lifts it
          input: pair
          mocks: {quote.stamp: null}
          expect: {vars: {stamped: true}, that: ['!has(vars.mocked)']}
        - name: replaces it
          mocks: {quote.stamp: {default: {drop: true}}}
          input: {data: {qty: 1}}
          expect: {dropped: true}
        - {name: waits, skip: not ready}
        """,
        more="""
        inputs:
          pair: {data: {qty: 2}, vars: {sku: A7}}
        mocks:
          quote.stamp: {default: {body: {qty: 2}, vars: {mocked: true}}}
        timeout: 5s
        """,
    ).ok()
    assert "skip  flows_test.yaml: waits (not ready)" in done.stdout
    assert done.stdout.endswith("5 passed, 1 skipped\n")


@pytest.mark.parametrize(
    ("case", "summary"),
    [
        ("flow: each, input: {data: [x]}", "expected it to complete, but it failed"),
        ("flow: echo, input: {vars: {drop: 1}}", "expected it to complete, but it dropped the message"),
        ("flow: echo, expect: {dropped: true}", "expected it to drop the message, but it completed"),
        ("flow: echo, expect: {error: x}", "expected it to fail, but it completed"),
        ("flow: each, input: {data: [x]}, expect: {error: nope}", 'the error does not contain "nope"'),
        ("flow: echo, input: {data: [true]}, expect: {body: [1]}", "body differs"),
        ("flow: echo, input: {data: {a: 1, b: null}}, expect: {body: {a: 1}}", "body differs"),
        ("flow: echo, input: {data: 0}, expect: {body: null}", "body differs"),
        ("flow: echo, expect: {vars: {sean: true}}", 'vars.sean is not set; did you mean "seen"?'),
        ("flow: echo, expect: {vars: {seen: 'true'}}", "vars.seen differs"),
        ("flow: echo, expect: {that: ['!vars.seen']}", "`!vars.seen` is false"),
        ("flow: echo, input: {data: 1}, expect: {that: [body]}", "`body` cannot be evaluated"),
        ("flow: echo, spies: {echo.keep: {count: 0}}", "spy echo.keep: expected 0 records, got 1"),
        ("flow: echo, spies: {echo.keep: {records: [{}, {}]}}", "expected at least 2 records, got 1"),
        ("flow: echo, spies: {echo.keep: {records: [{input: {body: 1}}]}}", "record 1: input: body differs"),
        ("flow: send, dispatched: {}", '1 message for "work", which "dispatched" does not list'),
        ("flow: echo, dispatched: {work: }", "dispatched to work: expected at least 1 message, got 0"),
        ("flow: send, dispatched: {work: {records: [{body: 1}]}}", "message 1: body differs"),
        ("flow: send, deliver: true", '1 dead letter for "work", which "deadLetters" does not list'),
        ("flow: send, deliver: true, deadLetters: {work: {records: [{attempts: 2}]}}", "attempts differs"),
        ("flow: echo, deliver: true, runs: {worker: {}}", "runs of worker: expected at least 1 run, got 0"),
        ("request: {path: /nowhere}", "no flow ran: the request was answered with 404"),
        ("request: {path: /quote/a, data: {qty: 0}}, expect: {status: 200}", "expected status 200, got 422"),
        (
            "request: {path: /quote/a, data: {qty: 1}}, expect: {headers: {X-Org: a}}",
            'expected "a", got null',
        ),
        ("flow: echo, steps: [{}, {name: next, expect: {body: 1}}]", "step 2 next: body differs"),
    ],
)
def test_each_check_can_fail(run, case, summary):
    done = run(f"- {{name: x, {case}}}", "--json")
    (found,) = cases_of(done)
    assert (done.returncode, found["status"]) == (1, "failed")
    assert summary in found["summary"]


def test_a_failure_shows_a_diff_its_line_and_a_command_that_reproduces_it(run, tmp_path):
    done = run(
        """
        - name: it's $(odd)
          flow: echo
          env: {RATE: "a b"}
          mocks: {echo.v1.2: {cases: [{when: "body.a != 'x'", body: {a: "it's $HOME", b: [1, 2], c: 3}}]}}
          input: {data: {a: "`id`"}, vars: {v: "-1"}}
          expect:
            body:
              a: it's $HOME
              b: [1, 3, 4]
        """
    )
    lines = [line.strip() for line in done.stdout.splitlines()]
    assert lines[1:6] == [
        "flows_test.yaml:11:14: body differs (- expected, + actual)",
        "- body.b[1]: 3",
        "+ body.b[1]: 2",
        "- body.b[2]: 4",
        "+ body.c: 3",
    ]
    program, *words = shlex.split(lines[6].removeprefix("reproduce: "))
    message = command(*words, cwd=tmp_path).ok().json()
    assert (program, message["body"]["a"], message["variables"]) == ("flowless", "it's $HOME", {"v": "-1"})


def test_a_case_that_invoke_cannot_play_is_reproduced_by_name(run, tmp_path):
    done = run('- {name: fine, flow: echo}\n- {name: "-it\'s", request: {path: /x}}', "--json")
    _, *words = shlex.split(cases_of(done)[1]["reproduce"])
    assert [case["name"] for case in cases_of(command(*words, "--json", cwd=tmp_path))] == ["-it's"]


def test_long_texts_are_shown_where_they_differ(run):
    done = run(f"- {{name: x, input: {{data: {'a' * 500}b}}, expect: {{body: {'a' * 500}c}}}}", flow="echo")
    assert 'aac"\n' in done.stdout and 'aab"\n' in done.stdout


def test_every_mistake_in_a_suite_is_located_and_nothing_runs(run):
    done = run(
        """
        - {name: a, expcet: {}}
        - {name: a, input: pear}
        - {name: b, expect: {body: 1, error: x}}
        - {name: c, expect: {that: ["1 +"], status: 200}}
        - {name: d, mocks: {quote.price: null}, timeout: soon}
        - {name: e, request: {path: x}, tick: true, now: 2027-01-02}
        - {name: f, steps: [{}], input: pair, spies: {quote.price: {count: 0, records: [{}]}}}
        - {name: g, flow: echo}
        """,
        more="inputs: {pair: {}}",
    )
    assert (done.returncode, done.stdout) == (2, "")
    wanted = [
        (3, 'unknown key "expcet"; did you mean "expect"?'),
        (4, 'case "a" is already on line 3'),
        (4, 'unknown input "pear"; did you mean "pair"?'),
        (5, "only one of them"),
        (6, "expression"),
        (6, '"status" needs a "request"'),
        (7, "no mock of it to lift"),
        (7, "must be a duration"),
        (8, '"path" must start with /'),
        (8, 'give "request" or "tick", not both'),
        (8, "must be a time with its zone"),
        (9, '"input" belongs in one of them'),
        (9, '"count" is 0, but "records" lists 1'),
    ]
    for line, (number, text) in zip(done.stderr.splitlines(), wanted, strict=True):
        assert line.startswith(f"flows_test.yaml:{number}:") and text in line


@pytest.mark.parametrize(
    ("case", "summary"),
    [
        ("flow: qoute", 'unknown flow "qoute"'),
        ("spies: {quote.prize: {count: 0}}", 'did you mean "price"?'),
        (
            "mocks: {quote.gate: {default: {drop: true}}}, spies: {'quote.gate[then].discount': {}}",
            "is inside",
        ),
        ("mocks: {quote.gate: {default: {drop: true}}, quote.if: {default: {body: 1}}}", "the same block"),
        ("dispatched: {wrok: {count: 0}}", 'unknown subject "wrok"'),
        ("deadLetters: {wrok: {count: 0}}", 'unknown queue "wrok"'),
        ("runs: {wroker: {count: 0}}", 'unknown flow "wroker"'),
        ("runs: {worker: {count: 0}}", "without `deliver: true`"),
        ("runs: {echo: {count: 0}}", "spy on its blocks"),
        ("tick: true", "needs a cron source"),
        ("message: {}", "needs a source that takes messages"),
    ],
)
def test_a_case_that_cannot_run_outranks_one_that_fails(run, case, summary):
    done = run(f"- {{name: x, {case}}}\n- {{name: y, flow: echo, expect: {{body: 1}}}}", "--json")
    assert (done.returncode, [case["status"] for case in cases_of(done)]) == (2, ["errored", "failed"])
    assert summary in cases_of(done)[0]["summary"]


def test_a_broken_service_is_reported_once(tmp_path):
    suite = "flow: f\ncases: [{name: a}, {name: b}]"
    write_service(tmp_path, "flows: [{name: f, process: [{type: lgo}]}]", **{"flows_test.yaml": suite})
    done = command("test", cwd=tmp_path)
    assert (done.returncode, done.stdout.count("flows.yaml:1:")) == (2, 1)
    assert done.stdout.endswith("0 passed, 2 errored\n")


def test_the_case_outranks_the_suite_the_env_file_and_the_shell(run, tmp_path, monkeypatch):
    def total(*flags, case="", more=""):
        done = run(f"- {{name: x, input: {{data: {{qty: 1}}}}, {case}}}", "--json", *flags, more=more)
        return cases_of(done.ok())[0]["outcome"]["result"]["body"]["total"]

    (tmp_path / "ci.env").write_text("RATE=4\n")
    monkeypatch.setenv("RATE", "3")
    file = ("--env-file", "ci.env")
    assert (total(), total(*file), total(*file, more="env: {RATE: 5}")) == (3, 4, 5)
    assert total(*file, more="env: {RATE: 5}", case="env: {RATE: 6}") == 6
    assert 'warning: env "RAET" is not declared' in run("- {name: x, flow: echo, env: {RAET: 1}}").ok().stderr


def test_each_case_has_its_own_env_whether_or_not_that_shapes_the_service(tmp_path):
    flows = """
    env: [{name: BASE, default: /a}, {name: WORD, default: none}]
    flows:
      - name: f
        source: {type: http, settings: {path: "${BASE}"}}
        process: [{type: set-payload, settings: {value: env.WORD}}]
    """
    suite = """
    flow: f
    cases:
      - {name: 1, env: {BASE: /b, WORD: x}, request: {path: /b}, expect: {body: x}}
      - {name: 2, env: {BASE: /b, WORD: y}, request: {path: /b}, expect: {body: y}}
      - {name: 3, env: {BASE: /c, WORD: y}, request: {path: /c}, expect: {body: y}}
      - {name: 4, env: {BASE: /b}, request: {path: /b}, expect: {body: none}}
      - {name: 5, request: {path: /a}, expect: {body: none}}
    """
    command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite})).ok()


@pytest.mark.parametrize("parallel", [1, 3])
def test_cases_share_nothing_and_steps_share_all(run, parallel):
    steps = "steps: [{expect: {body: 1}}, {expect: {body: 2}}]"
    run("\n".join(f"- {{name: {n}, {steps}}}" for n in range(4)), "--parallel", parallel, flow="count").ok()


def test_a_case_enters_through_the_flows_source(run):
    run("""
        - name: request
          request: {path: /quote/ä b, query: {t: [1, 2]}, headers: {x-org: acme}, data: {qty: 1}}
          expect:
            status: 200
            headers: {X-Org: acme, Content-Type: application/json, X-Absent: null}
            body: {total: 2}
            vars: {sku: ä b, queryValues: {t: ["1", "2"]}}
        - name: bad JSON
          request: {path: /quote/a, text: "{"}
          expect: {status: 400, body: {error: invalid request body}}
        - name: wrong method
          request: {path: /quote/a}
          expect: {status: 405}
        - name: a message that is retried
          flow: worker
          message: {data: {n: 1}}
          mocks: {worker.double: {cases: [{times: 2, error: busy, status: 429}], default: {body: done}}}
          expect: {body: done}
          runs: {worker: {count: 3, records: [{input: {body: {n: 1}}, error: busy}]}}
        - name: ticks follow the schedule
          flow: nightly
          now: 2030-01-01T02:00:00Z
          steps:
            - {tick: true, expect: {body: 2030-01-01T02:00:00Z}}
            - {tick: true, expect: {body: 2030-01-02T02:00:00Z}}
            - wait: 25h
            - {tick: true, expect: {body: 2030-01-04T02:00:00Z, that: [now == timestamp(body)]}}
          runs: {nightly: {count: 3}}
        """).ok()


@pytest.mark.parametrize(("expect", "status"), [("{}", 1), ("{error: never}", 0)])
def test_a_rejected_tick_does_not_pass_unseen(tmp_path, expect, status):
    flows = """
        flows:
          - name: c
            source: {type: cron, settings: {schedule: "@daily"}}
            process: [{type: validate, rules: [{expr: "false", message: never}]}]
    """
    suite = f"flow: c\ncases: [{{name: t, tick: true, expect: {expect}}}]"
    done = command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite}))
    assert (done.returncode, "rejected by block" in done.stdout) == (status, bool(status))


@pytest.mark.slow
def test_nothing_consumes_a_queue_unless_the_case_delivers(run):
    run(
        """
        - name: held
          input: {data: {n: 1}, vars: {a: 1}}
          dispatched: {work: {count: 1, records: [{body: {n: 1}, vars: {a: 1}}]}}
          spies: {worker.double: {count: 0}}
        - name: delivered
          deliver: true
          steps:
            - {input: {data: {n: 1}}, runs: {worker: {count: 1, records: [{output: {body: 2}}]}}}
            - {input: {data: {n: 2}}, runs: {worker: {count: 1, records: [{output: {body: 4}}]}}}
            - {input: {data: {}}, deadLetters: {work: {records: [{body: {}, error: no such key, attempts: 1}]}}}
          spies: {worker.double: {count: 3}}
        - name: a one-way call runs all the same
          flow: later
          input: {data: [2]}
          spies: {"each.foreach[body].half": {count: 1}}
          dispatched: {}
        """,
        flow="send",
    ).ok()


def test_a_step_can_leave_a_timer_to_later_ones(tmp_path):
    flows = """
    flows:
      - name: gather
        process:
          - {type: aggregate, settings: {correlation: '"all"', completionSize: "3", completionTimeout: 1h}}
          - {type: log}
    """
    suite = """
    flow: gather
    cases:
      - name: closes on time
        steps:
          - {input: {data: 1}, within: 1s}
          - {input: {data: 2}, within: 1s}
          - {wait: 59m, spies: {gather.log: {count: 0}}}
          - {wait: 2m, spies: {gather.log: {count: 1, records: [{input: {body: [1, 2]}}]}}}
      - name: or within the step
        input: {data: 1}
        spies: {gather.log: {records: [{input: {body: [1]}}]}}
    """
    command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite})).ok()
    with flowless.load(tmp_path) as service:
        assert service.invoke("gather", 1, within=1).runs == []
        assert service.invoke("gather", 2).runs[-1].body == [1, 2]


def test_a_tick_reaches_a_flow_that_splits(tmp_path):
    flows = """
    flows:
      - name: feed
        source: {type: cron, settings: {schedule: "@every 5m", payload: "[1, 2]"}}
        process: [{type: split, settings: {items: body}}, {type: log}]
    """
    suite = (
        "flow: feed\ncases: [{name: x, tick: true, expect: {body: [1, 2]}, spies: {feed.log: {count: 2}}}]"
    )
    command("test", write_service(tmp_path, flows, **{"flows_test.yaml": suite})).ok()
    assert command("invoke", tmp_path, "--flow", "feed", "--data", "[1]").stderr.endswith(
        "feed, resumed: completed\n"
    )


def test_a_timeout_takes_no_real_time(run):
    case = "mocks: {echo.keep: {default: {body: 1, delay: 20m}}}, expect: {error: context deadline exceeded}"
    run(f"- {{name: x, timeout: 10m, {case}}}", flow="echo").ok()


MIXED = """
- {name: passes}
- {name: "fails <&\\x01", expect: {body: 1}}
- {name: skipped, skip: later}
- {name: last}
"""


def test_the_reports(run, tmp_path):
    done = run(
        MIXED, "--fail-fast", "--junit", "out/junit.xml", "--report-json", "out/report.json", flow="echo"
    )
    assert done.returncode == 1
    report = json.loads((tmp_path / "out/report.json").read_text())
    totals = {"cases": 4, "passed": 1, "failed": 1, "errored": 0, "skipped": 1, "notRun": 1}
    assert report["totals"].items() > totals.items()
    (suite,) = report["suites"]
    assert (suite["path"], suite["config"], suite["flow"]) == ("flows_test.yaml", ".", "echo")
    assert [case["status"] for case in suite["cases"]] == ["passed", "failed", "skipped", "not-run"]
    assert suite["cases"][1]["failures"][0]["detail"] == "- body: 1\n+ body: null"
    root = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["4", "1", "0", "2"]
    assert root.find(".//failure/..").get("name") == "fails <&\ufffd"

    run("- {nmae: x}", "--junit", "out/junit.xml", "--report-json", "out/report.json")
    assert "nmae" in json.loads((tmp_path / "out/report.json").read_text())["error"]
    assert "nmae" in ElementTree.parse(tmp_path / "out/junit.xml").find(".//error").text


def test_coverage_lists_what_no_case_reached(run):
    def gaps(*cases):
        done = run(
            "\n".join(f"- {{name: {n}, {case}}}" for n, case in enumerate(cases)), "--coverage", "--json"
        )
        return {gap["address"]: gap["reason"] for gap in done.ok().json()["coverage"][0]["gaps"]}

    def in_quote(found):
        return {address: reason for address, reason in found.items() if address.startswith("quote")}

    few, many = "input: {data: {qty: 1}}", "input: {data: {qty: 10}}"
    failing = f"{many}, mocks: {{quote.price: {{default: {{error: x}}}}}}"
    assert gaps(few)["worker"] == "flow never ran"
    assert in_quote(gaps(few)) == dict.fromkeys(["quote.gate[then]", "quote[error]"], "branch never taken")
    assert in_quote(gaps(failing)) == {
        "quote.gate[else]": "branch never taken",
        "quote.price": "block only mocked",
    }
    assert in_quote(gaps(few, failing)) == {}
    assert gaps("input: {data: {qty: 0}}")["quote.gate"] == "block never reached"


def test_suites_pair_up_with_their_files(tmp_path):
    for name in "ab":
        flow = f"{{name: {name}, process: [{{type: log}}]}}"
        (tmp_path / f"{name}.yml").write_text(f"service: {{name: {name}}}\nflows: [{flow}]")
        (tmp_path / f"{name}_test.yaml").write_text(f"flow: {name}\ncases: [{{name: runs}}]")
    report = command("test", "a.yml", "b_test.yaml", "--json", cwd=tmp_path).ok().json()
    assert [(each["path"], each["config"]) for each in report["suites"]] == [
        ("a_test.yaml", "a.yml"),
        ("b_test.yaml", "b.yml"),
    ]
    assert 'unknown flow "a"' in command("test", "a_test.yaml", "--config", "b.yml", cwd=tmp_path).stdout


def test_a_suite_of_one_part_of_a_service_runs_against_the_whole(tmp_path):
    files = {"echo.yaml": "flows: [{name: outer, process: [{type: flow-ref, settings: {flow: echo}}]}]"}
    write_service(tmp_path, SHOP, **files, **{"echo_test.yaml": "flow: outer\ncases: [{name: runs}]"})
    command("test", tmp_path / "echo_test.yaml").ok()


def test_finding_no_suite_is_an_error(tmp_path):
    write_service(tmp_path, SHOP)
    for path, said in ((".", "no *_test.yaml"), ("flows.yaml", "no flows_test.yaml"), ("x", "no such file")):
        done = command("test", path, cwd=tmp_path)
        assert done.returncode == 2 and said in done.stderr


@pytest.mark.parametrize(("record", "status"), [("{error: no such key}", 0), ("{input: {body: {}}}", 1)])
def test_a_spy_may_expect_the_failure_of_a_one_way_call(tmp_path, record, status):
    flows = """
    service: {name: demo}
    flows:
      - {name: f, process: [{type: flow-ref, flow: g, oneWay: true}]}
      - {name: g, process: [{type: set-payload, value: body.x}]}
    """
    suite = f"flow: f\ncases: [{{name: a, input: {{data: {{}}}}, spies: {{g.set-payload: {{records: [{record}]}}}}}}]"
    write_service(tmp_path, flows, **{"flows_test.yaml": suite})
    assert command("test", cwd=tmp_path).returncode == status


def test_a_result_too_deep_to_report_is_an_errored_case(tmp_path):
    flows = """
    service: {name: demo}
    flows:
      - name: f
        process: [{type: foreach, items: "lists.range(3000)", body: [{type: set-payload, value: "[body]"}]}]
    """
    write_service(tmp_path, flows, **{"flows_test.yaml": "flow: f\ncases: [{name: a}]"})
    [case] = cases_of(command("test", "--json", cwd=tmp_path))
    assert case["status"] == "errored"
    assert "cannot print the message" in case["failures"][0]["summary"]
