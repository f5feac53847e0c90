import pytest

import flowless
from flowless.language.problems import UserError
from tests.support.flows import one_flow, problems_of, write_service

GREETER = """\
service: {name: demo}
env:
  - {name: WHO, default: nobody}
flows:
  - name: f
    process:
      - type: set-payload
        settings:
          value: |
            "Привет, " +
              env.WHO
"""
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no-last-newline": lambda text: text.rstrip().encode(),
    "blank-lines": lambda text: f"\n\n{text}\n\n".encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_the_same_however_they_were_saved(tmp_path, save):
    (tmp_path / "flows.yaml").write_bytes(save(GREETER))
    (tmp_path / ".env").write_bytes(save("WHO=世界\n"))
    assert flowless.load(tmp_path).invoke("f").body == "Привет, 世界"


def test_a_legacy_encoding_is_named_with_its_place(tmp_path):
    (tmp_path / "flows.yaml").write_bytes("service: {name: demo}\n# café\n".encode("cp1252"))
    assert problems_of(tmp_path) == ["2:6: byte 0xe9 is not UTF-8; save the file as UTF-8"]


@pytest.mark.parametrize("text", ["NO", "off", "on", "2027-01-02", "012345670123", "1.10", "1e3", "true"])
def test_text_is_kept_as_written(tmp_path, text):
    service = f"""
        env: [{{name: VALUE, default: {text}}}]
        flows:
          - name: f
            process:
              - type: enrich
                body: []
                setVars: {{{text}: env.VALUE}}
              - {{type: set-variable, settings: {{name: {text}, value: 'vars["{text}"] + "!"'}}}}
    """
    assert flowless.load(write_service(tmp_path, service)).invoke("f").vars == {text: f"{text}!"}


def test_a_folder_merges_its_flow_files_and_skips_others(tmp_path):
    others = {
        "more.yml": "flows: [{name: g, process: [{type: set-payload, value: '1'}]}]",
        "compose.yaml": "services: {db: {image: postgres}}",
        "template.yaml": "Resources: {A: {Name: !Ref B}}",
        "flows_test.yaml": "flow: f",
        "deeper/x.yaml": "flows: nonsense",
    }
    service = flowless.load(write_service(tmp_path, one_flow("- {type: flow-ref, flow: g}"), **others))
    assert service.invoke("f").body == 1
    assert [notice.at.file.rpartition("/")[2] for notice in service.service.notices] == [
        "compose.yaml",
        "template.yaml",
    ]


def test_a_repeated_name_gives_both_files(tmp_path):
    write_service(tmp_path, one_flow("- type: log"), **{"more.yaml": "flows: [{name: f, process: []}]"})
    assert problems_of(tmp_path) == [f'1:9: flow "f" is already defined at {tmp_path}/flows.yaml:2:5']


def test_anchors_and_merges(tmp_path):
    blocks = """
        - &add {type: set-payload, value: body + 1}
        - *add
        - {<<: *add, value: body * 10}
    """
    assert flowless.load(write_service(tmp_path, one_flow(blocks))).invoke("f", 1).body == 30


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "flows:\n\t- name: f",
            "2:1: invalid YAML: found character that cannot start any token; indent with spaces",
        ),
        (
            "flows:\n  - name:\xa0f\n    process: []",
            "3:12: invalid YAML: mapping values are not allowed in this context; there is a no-break",
        ),
        ("flows: []\nflows: []", '2:1: duplicate key "flows"; it is also on line 1'),
        ("flows: []\nflow: []", '2:1: unknown key "flow"; did you mean "flows"?'),
        ("flows: []\n---\nflows: []", "3:1: a file holds one YAML document"),
        ("flows: {name: f}", '1:8: expected a list, with "- " before each entry'),
        ("flows: [{name: f}]", '1:9: "process" is required'),
        ("flows: [{name: f, process: [], workers: many}]", '1:41: "workers" must be a whole number'),
        ("flows: []\naws: {memory: 1}", '2:15: "memory" must be greater than or equal to 128'),
        ("flows: []\naws: {events: {levl: off}}", '2:16: unknown key "levl"; did you mean "level"?'),
        ("env: {A: b}", '1:6: "env" is a list, with entries such as'),
        (
            "flows: [{source: {path: /u/{id}}}]",
            "1:28: invalid YAML: did not find expected ',' or '}'; between brackets",
        ),
        ("flows: *nothing", "1:8: alias *nothing has no finished anchor"),
        ("flows: &me [*me]", "1:13: alias *me has no finished anchor"),
        (one_flow("- type: if\n  condition: a ? b: c"), "5:25: invalid YAML: mapping values are not allowed"),
        (one_flow("- type: filter\n  condition: !body.ok"), '5:20: "!body.ok" is read as a YAML tag'),
        (one_flow('- type: log\n  message: "a" + body'), "5:22: invalid YAML"),
        ("resources: {templates: [{resource: ../x}]}", '1:36: "../x" is outside the service\'s folder'),
    ],
)
def test_mistakes_are_located(tmp_path, text, expected):
    assert any(problem.startswith(expected) for problem in problems_of(write_service(tmp_path, text)))


def alias_bomb():
    levels = [f"  - &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 30)]
    return "\n".join(["flows:", "  - &a0 [x]", *levels])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (alias_bomb(), "more than 500,000 values"),
        ("flows: " + "[" * 500 + "]" * 500, "more than 150 levels"),
        ("flows: []\n#" + "x" * 5_000_000, "larger than the limit of 4 MiB"),
        (one_flow("- " + "{type: if, condition: 'true', then: [" * 40 + "]}" * 40), "nest more than 32 deep"),
    ],
    ids=["aliases", "yaml-depth", "size", "block-depth"],
)
def test_limits_are_stated(tmp_path, text, expected):
    assert expected in problems_of(write_service(tmp_path, text))[0]


def test_processors_that_multiply_are_refused(tmp_path):
    doubling = [
        f"  - {{name: p{i}, type: enrich, settings: {{body: [{{ref: p{i + 1}}}, {{ref: p{i + 1}}}]}}}}"
        for i in range(30)
    ]
    text = "\n".join([one_flow("- ref: p0"), "processors:", *doubling, "  - {name: p30, type: log}"])
    assert "more than 5,000 blocks" in problems_of(write_service(tmp_path, text))[0]


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(UserError, match="no such file or folder"):
        flowless.load(tmp_path / "nowhere")
    with pytest.raises(UserError, match="no flow files here"):
        flowless.load(tmp_path)
