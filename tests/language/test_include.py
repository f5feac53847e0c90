"""Flows, processors and connectors that services share."""

import pytest

import flowless
from flowless.language.problems import LoadError
from tests.support.commands import command
from tests.support.flows import problems_of

FILES = {
    "shop/flows.yaml": """
service: {name: shop}
include: [../common, ../common/deep/more.yaml]
env: [{name: WHO, default: shop}]
flows:
  - name: f
    process: [{ref: greet}, {type: flow-ref, flow: shout}]
""",
    "common/greeting.yaml": """\ufeffinclude: deep/more.yaml\r
env: [{name: WHO, default: anyone}]\r
resources: {templates: [{resource: hello.txt, as: hello}]}\r
processors: [{name: greet, type: template-resource, settings: {id: hello}}]\r
""",
    "common/hello.txt": "hello {{ env.WHO }}",
    "common/greeting_test.yaml": "flow: none",
    "common/deep/more.yaml": """
include: [../greeting.yaml]
flows: [{name: shout, process: [{type: set-payload, value: body.upperAscii()}]}]
""",
}


def write(folder, **changes):
    for name, text in {**FILES, **changes}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder / "shop"


def test_each_included_file_is_read_once_with_its_own_templates(tmp_path):
    assert flowless.load(write(tmp_path)).invoke("f").body == "HELLO SHOP"


@pytest.mark.slow
def test_a_build_carries_what_it_includes(tmp_path):
    from flowless.aws.build_folder import BuildFolder

    command("build", write(tmp_path), "--out", tmp_path / "out").ok()
    with BuildFolder(tmp_path / "out").sources() as path:
        assert flowless.load(path).invoke("f").body == "HELLO SHOP"


def test_a_mistake_in_an_included_files_schema_is_placed_beside_it(tmp_path):
    flows = "flows: [{name: shout, process: [{type: validate, schema: order.json}]}]"
    shop = write(tmp_path, **{"common/deep/more.yaml": flows, "common/deep/order.json": "{"})
    with pytest.raises(LoadError, match=r"common/deep/order\.json:1"):
        flowless.load(shop)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("include: [nowhere.yaml]", "1:11: there is no flow file at"),
        ("include: [{a: b}]", '1:11: "include" lists files and folders'),
        ("include: [/etc]", '"include" lists files and folders, by their paths from this file'),
        ("service: {name: other}", 'an included file cannot have "service"'),
        ("flows: [{name: f, process: []}]", 'flow "f" is already defined at'),
        ("resources: {templates: [{resource: ../hello.txt}]}", "is outside"),
    ],
)
def test_a_mistake_is_named_where_it_stands(tmp_path, text, reason):
    assert reason in str(problems_of(write(tmp_path, **{"common/deep/more.yaml": text})))
