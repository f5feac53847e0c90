"""Env values on their way to a deployed function."""

import json
import zipfile

from tests.support.services import http_flow

MARKER = "marker-7f3a-secret"
READ = '{"key": env.?KEY.orValue("unset"), "mode": env.?MODE.orValue("unset")}'
ENV = [{"name": "KEY"}, {"name": "MODE", "default": "plain"}]


def seen(ministack, stack):
    return ministack.http(stack["apiId"], "GET", "/hello").json()["said"]


def test_values_arrive_whole_stay_until_unset_and_survive_a_rollback(ministack, project, monkeypatch):
    stack = project.write(http_flow(value=READ), http_flow("other"), env=ENV).deploy().ok().json()
    assert seen(ministack, stack) == {"key": "unset", "mode": "plain"}

    dotenv = project.folder / ".env"
    dotenv.write_text('KEY="k#7$abc\\nü, two"\nMODE=\n', "utf-8")
    assert project.changes() == [("change", "flow", "hello", "env values")]
    assert "KEY: .env\n" in project.deploy().ok().stderr
    assert seen(ministack, stack) == {"key": "k#7$abc\nü, two", "mode": ""}
    other = ministack.client("lambda").get_function_configuration(FunctionName=stack["functions"]["other"])
    assert not {"KEY", "MODE"} & other["Environment"]["Variables"].keys()

    dotenv.unlink()
    assert project.run("plan", "--json").ok().json()["action"] == "none"
    monkeypatch.setenv("MODE", "fancy")
    update = project.write(http_flow(value=f"[{READ}]"), env=ENV).deploy().ok()
    assert (
        "KEY: the stack, which keeps its value" in update.stderr and "MODE: the environment" in update.stderr
    )
    assert seen(ministack, stack) == [{"key": "k#7$abc\nü, two", "mode": "fancy"}]

    monkeypatch.setenv("MODE", "a laptop's")
    project.run("rollback", "--yes").ok()
    assert seen(ministack, stack) == {"key": "k#7$abc\nü, two", "mode": "fancy"}

    project.deploy("--unset", "KEY", "--unset", "MODE").ok()
    assert seen(ministack, stack) == [{"key": "unset", "mode": "plain"}]
    assert 'did you mean "KEY"' in project.deploy("--unset", "KEYS").stderr


def test_the_plan_warns_of_a_secret_that_is_not_there(ministack, project):
    env = [
        {"name": "KEY", "from": f"ssm:/{project.name}/key"},
        {"name": "MODE", "from": f"secretsmanager:{project.name}#mode"},
    ]
    project.write(http_flow(value=READ), env=env)

    def warned():
        notes = project.run("plan", "--json").ok().json()["notes"]
        return [note.split()[2] for note in notes if "does not exist" in note]

    assert warned() == ["KEY:", "MODE:"]
    ministack.client("ssm").put_parameter(Name=f"/{project.name}/key", Value="k", Type="SecureString")
    assert warned() == ["MODE:"]
    ministack.client("secretsmanager").create_secret(Name=project.name, SecretString='{"mode": "m"}')
    assert warned() == []


def test_the_plan_points_out_a_new_stage_that_the_files_do_not_name(project):
    project.write(http_flow(), aws={"stages": {"prod": {"memory": 2048}}})
    plans = {stage: project.run("plan", "--stage", stage).ok().stdout for stage in ("prd", "prod", "dev")}
    assert [stage for stage, plan in plans.items() if "aws.stages" in plan] == ["prd"]
    assert 'did you mean "prod"?' in plans["prd"]


def test_a_rollback_does_not_quietly_lose_a_value_that_the_stack_dropped(ministack, project, monkeypatch):
    monkeypatch.setenv("MODE", "fancy")
    stack = project.write(http_flow(value=READ), env=ENV).deploy().ok().json()
    project.write(http_flow()).deploy().ok()
    monkeypatch.delenv("MODE")

    assert "env MODE: no value is set here" in project.run("rollback", "--yes").stderr

    monkeypatch.setenv("MODE", "again")
    project.run("rollback", "--yes").ok()
    assert seen(ministack, stack)["mode"] == "again"


def test_a_kept_value_counts_towards_the_size_of_the_environment(project, monkeypatch):
    monkeypatch.setenv("KEY", "k" * 3000)
    project.write(http_flow(value=READ), env=ENV).deploy().ok()
    monkeypatch.delenv("KEY")
    monkeypatch.setenv("MODE", "m" * 2000)

    refused = project.deploy().stderr

    assert "Lambda allows 4,096" in refused and "KEY: 3,009 bytes" in refused and "kkkk" not in refused


def test_another_stage_never_gets_the_laptops_values(ministack, project):
    stages = {"stages": {"prod": {"env": {"MODE": "strict"}}}}
    project.write(http_flow(value=READ), env=[{"name": "KEY", "required": True}, ENV[1]], aws=stages)
    (project.folder / ".env").write_text("KEY=laptop\nMODE=laptop\n")

    refused = project.deploy("--stage", "prod")
    assert "env KEY: no value is set here" in refused.stderr and ".env.prod" in refused.stderr

    (project.folder / ".env.prod").write_text("KEY=real\n")
    stack = project.deploy("--stage", "prod").ok().json()
    assert seen(ministack, stack) == {"key": "real", "mode": "strict"}


def test_the_plan_names_the_origin_of_a_value_that_shapes_the_stack(project):
    project.write(http_flow(path="/${BASE}/hello"), env=[{"name": "BASE", "default": "v1"}])
    assert project.run("plan", "--json").ok().json()["env"] == {"BASE": "its default, at build time"}


def test_a_secret_is_in_no_template_zip_artifact_or_output(ministack, project):
    path = f"/{project.name}/token"
    ministack.client("ssm").put_parameter(Name=path, Value=MARKER, Type="SecureString")
    (project.folder / ".env").write_text(f"KEY={MARKER}\nTOKEN={MARKER}\n")
    env = [{"name": "KEY"}, {"name": "TOKEN", "from": f"ssm:{path}"}]
    project.write(http_flow(value='size("${KEY}" + env.TOKEN)'), env=env)

    commands = [project.run("build", "--json").ok(), project.run("plan").ok(), project.deploy().ok()]
    project.write(http_flow(value="size(env.KEY)"), env=env).deploy().ok()

    assert f"TOKEN: ssm:{path}, at run time" in commands[1].stdout
    cloudformation, s3, name = (
        ministack.client("cloudformation"),
        ministack.client("s3"),
        f"{project.name}-dev",
    )
    foundation = cloudformation.describe_stacks(StackName="flowless-foundation")["Stacks"][0]
    bucket = next(o["OutputValue"] for o in foundation["Outputs"] if o["OutputKey"] == "ArtifactBucket")
    history = s3.list_objects_v2(Bucket=bucket, Prefix=f"{name}/before/")["Contents"]
    bundle = zipfile.ZipFile(project.folder / "build/hello.zip")
    texts = [
        *(done.stdout + done.stderr for done in commands),
        (project.folder / "build/template.json").read_text(),
        *map(bundle.read, bundle.namelist()),
        *(s3.get_object(Bucket=bucket, Key=found["Key"])["Body"].read() for found in history),
        json.dumps(cloudformation.get_template(StackName=name)["TemplateBody"]),
        cloudformation.describe_stacks(StackName=name),
    ]
    assert not [text for text in texts if MARKER in str(text)]
