import hmac
import json
import subprocess

import pytest

import flowless
from flowless.local.scaffold import STARTERS
from tests.support.commands import command
from tests.support.environment import needs


@pytest.mark.parametrize("starter", STARTERS)
def test_a_starter_validates_and_its_suite_reaches_every_block(tmp_path, starter):
    command("init", "My Shop", "--template", starter, cwd=tmp_path).ok()
    folder = tmp_path / "My Shop"
    found = command("validate", folder, "--json").ok().json()
    assert (found["service"], found["problems"]) == ("My-Shop", [])
    assert command("test", folder, "--coverage", "--json").ok().json()["coverage"][0]["gaps"] == []
    schema = (
        (folder / "flows.yaml").read_text().splitlines()[0].partition("yaml-language-server: $schema=")[2]
    )
    assert "flows" in json.loads((folder / schema).read_text())["properties"]


def test_each_webhook_has_a_secret_of_its_own_that_git_ignores(tmp_path):
    git = needs("git")
    for name in "ab":
        command("init", name, "--template", "webhook", cwd=tmp_path).ok()
    assert (tmp_path / "a/.env").read_text() != (tmp_path / "b/.env").read_text()
    subprocess.run([git, "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.run([git, "check-ignore", "-q", "a/.env"], cwd=tmp_path).returncode == 0


def test_a_folder_in_use_keeps_what_it_has(tmp_path):
    (tmp_path / ".gitignore").write_text("dist/\n.env")
    (tmp_path / ".env").write_text("export WEBHOOK_SECRET=mine\n")
    found = command("init", ".", "--template", "webhook", "--json", cwd=tmp_path).ok().json()
    assert found["extended"] == [".gitignore"]
    assert (tmp_path / ".gitignore").read_text() == "dist/\n.env\n.env.*\n.flowless/\nbuild/\n"
    assert (tmp_path / ".env").read_text() == "export WEBHOOK_SECRET=mine\n"


@pytest.mark.parametrize("file", [".gitignore", ".env"])
def test_a_utf_16_file_is_left_as_it_is(tmp_path, file):
    saved = "# from PowerShell\r\n".encode("utf-16")
    (tmp_path / file).write_bytes(saved)
    done = command("init", ".", "--template", "webhook", cwd=tmp_path)
    assert done.returncode == 1 and f"{file} is not UTF-8" in done.stderr
    assert (tmp_path / file).read_bytes() == saved and not (tmp_path / "flows.yaml").exists()


@pytest.mark.parametrize(("file", "text"), [("flows_test.yaml", "mine"), ("other.yml", "flows: []")])
def test_nothing_is_written_where_there_is_a_service(tmp_path, file, text):
    (tmp_path / file).write_text(text)
    done = command("init", tmp_path)
    assert done.returncode == 1 and file in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file: text}


@pytest.mark.parametrize(("folder", "name"), [("null", "null"), ("café_api: v2", "cafe-api-v2")])
def test_the_folder_names_the_service(tmp_path, folder, name):
    command("init", folder, cwd=tmp_path).ok()
    assert flowless.load(tmp_path / folder).name == name


@pytest.mark.parametrize("folder", ["42", "日本", "x" * 41])
def test_a_name_that_aws_would_refuse_is_refused(tmp_path, folder):
    assert "cannot name a service" in command("init", folder, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("starter", "flow", "field"), [("api", "quote", "count"), ("worker", "submit", "text")]
)
def test_a_starter_rejects_a_body_of_the_wrong_shape(tmp_path, starter, flow, field):
    command("init", "shop", "--template", starter, cwd=tmp_path).ok()
    with flowless.load(tmp_path / "shop") as shop:
        for body in (None, [], "4", {}, {field: None}, {field: [4]}, {"count": "4", "text": 4}):
            assert shop.invoke(flow, body).vars["httpStatus"] == 422, body


def test_the_webhook_rejects_an_id_that_no_resend_would_mend(tmp_path):
    command("init", "hooks", "--template", "webhook", cwd=tmp_path).ok()
    with flowless.load(tmp_path / "hooks", env={"WEBHOOK_SECRET": "test-secret"}) as hooks:
        for body in (None, {"id": None}, {"id": ""}, {"id": " "}, {"id": {}}):
            text = json.dumps(body)
            signature = hmac.new(b"test-secret", text.encode(), "sha256").hexdigest()
            result = hooks.invoke("intake", body, vars={"rawBody": text, "X-Signature": signature})
            assert result.vars["httpStatus"] == 422, body
