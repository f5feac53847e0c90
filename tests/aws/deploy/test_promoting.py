"""One build, deployed to several stages."""

import json
import shutil
import zipfile
from hashlib import sha256

import pytest

from tests.support.commands import command
from tests.support.environment import ROOT
from tests.support.services import Project, http_flow, worker_flow
from tests.support.waiting import eventually

ENV = [{"name": "MODE", "default": "plain"}, {"name": "ROUTE", "default": "hello"}, {"name": "KEY"}]
AWS = {"stages": {"prod": {"memory": 512, "timeout": "20s", "env": {"MODE": "{{live}} ü", "ROUTE": "greet"}}}}
SAMPLES = [each for each in sorted((ROOT / "samples").iterdir()) if list(each.glob("*.yaml"))]


def entry(*before):
    flow = http_flow(value="env.MODE", path="/${ROUTE}")
    send = {"type": "queue-dispatch", "subject": '"work"'}
    flow["process"] = [*before, {"type": "set-payload", "value": '{"n": 7}'}, send, *flow["process"]]
    return flow


def portable(folder, stage):
    from flowless.compiler.compile import compile_service

    functions = compile_service(folder, stage, "inspect").functions.values()
    assert all(function.make_portable() for function in functions)
    return [function.source for function in functions]


def zips(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.zip")}


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_samples_modules_are_the_same_in_every_stage(sample):
    assert portable(sample, "dev") == portable(sample, "another")


def test_a_kafka_sources_own_group_stays_out_of_the_zip(tmp_path):
    cluster = {"name": "k", "type": "kafka", "settings": {"brokers": ["broker.example:9092"]}}
    source = {"type": "kafka", "connector": "k", "settings": {"topic": "orders"}}
    Project(tmp_path).write({**worker_flow(), "source": source}, connectors=[cluster])
    assert portable(tmp_path, "dev") == portable(tmp_path, "prod")


def test_a_large_schema_stays_in_the_zip_of_a_route_that_env_names(tmp_path):
    flow = http_flow(path="/${ROUTE}")
    fields = {sha256(bytes([n])).hexdigest(): {"type": "string"} for n in range(60)}
    flow["source"]["settings"]["schema"] = {"properties": fields}
    Project(tmp_path).write(flow, env=ENV, aws=AWS)
    assert portable(tmp_path, "dev") == portable(tmp_path, "prod")


def test_each_stage_can_name_its_own_parameter_or_arn(ministack, project):
    sqs, sns, name = ministack.client("sqs"), ministack.client("sns"), project.name
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    queue = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    allow = {
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": queue,
    }
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [allow]})})
    topic = sns.create_topic(Name=name)["TopicArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue, Attributes={"RawMessageDelivery": "true"})
    for key, arn in (("queue", queue), ("topic", topic)):
        ministack.client("ssm").put_parameter(Name=f"/{name}/prod/{key}", Type="String", Value=arn)
    flow = entry()
    flow["process"].insert(1, {"type": "sns-publish", "topic": "${TOPIC}"})
    project.write(
        flow,
        queues=[{"subject": "work", "arn": "${QUEUE}"}],
        env=[
            *ENV,
            {"name": "QUEUE", "default": "ssm:/dev/queue"},
            {"name": "TOPIC", "default": f"{topic}-dev"},
        ],
        aws={
            "stages": {"prod": {"env": {it.upper(): f"ssm:/{name}/prod/{it}" for it in ("queue", "topic")}}}
        },
    )
    project.run("build").ok()
    stack = project.deploy("--from", "build", "--stage", "prod").ok().json()
    assert ministack.http(stack["apiId"], "GET", "/hello").status == 200
    arrived = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, MessageAttributeNames=["All"])[
        "Messages"
    ]
    assert [json.loads(each["Body"]) for each in arrived] == [{"n": 7}] * 2


def test_a_build_leaves_out_yaml_files_that_the_service_does_not_read(tmp_path):
    flow = http_flow()
    flow["process"].insert(0, {"type": "validate", "schema": "order.yaml"})
    project = Project(tmp_path).write(flow)
    (tmp_path / "order.yaml").write_text("type: object")
    (tmp_path / "passwords.yaml").write_text("database: marker-77d0")
    project.run("build").ok()
    assert zipfile.ZipFile(tmp_path / "build/service/files.zip").namelist() == ["flows.yaml", "order.yaml"]


def test_one_build_serves_each_stage_without_its_folder(ministack, project, tmp_path_factory, monkeypatch):
    out = tmp_path_factory.mktemp("out")
    project.write(entry(), worker_flow(), env=ENV, aws=AWS)
    (project.folder / ".env").write_text("KEY=marker-5be1")
    for stage in ("dev", "prod"):
        project.run("build", "--stage", stage, "--out", out / stage).ok()
    assert zips(out / "dev") == zips(out / "prod")
    assert zipfile.ZipFile(out / "dev/service/files.zip").namelist() == ["flows.yaml"]

    def deploy(folder, *args):
        return command("deploy", "--from", out / folder, "--yes", "--json", *args, cwd=out).ok().json()

    def shipped(stack):
        body = ministack.client("cloudformation").get_template(StackName=stack["stack"])["TemplateBody"]
        function = next(
            it
            for it in body["Resources"].values()
            if "hello" in str(it["Properties"].get("FunctionName")) and "Code" in it["Properties"]
        )
        return function["Properties"]

    first, second = deploy("dev"), deploy("dev", "--stage", "prod")
    assert ministack.http(first["apiId"], "GET", "/hello").json() == {"said": "plain"}
    assert ministack.http(second["apiId"], "GET", "/greet").json() == {"said": "{{live}} ü"}
    group = f"/aws/lambda/{second['functions']['worker']}"
    eventually(lambda: any("handled 7" in line for line in ministack.logs(group)), 60)
    digest = json.loads((out / "dev/manifest.json").read_text())["functions"]["hello"]["sha256"]
    assert (
        shipped(second)["Code"]["S3Key"].endswith(f"/{digest}.zip") and shipped(second)["MemorySize"] == 512
    )

    # An edit: the blocks keep their identities, and the old code its variable until it is replaced.
    project.write(entry({"type": "queue-dispatch", "subject": '"work"'}), worker_flow(), env=ENV, aws=AWS)
    project.run("build", "--stage", "prod", "--out", out / "next").ok()
    before = {name for name in shipped(second)["Environment"]["Variables"] if "STAGE" in name}
    after = shipped(deploy("next"))["Environment"]["Variables"]
    assert before < after.keys() and sum("STAGE" in name for name in after) == 2
    assert ministack.http(second["apiId"], "GET", "/greet").status == 200
    assert command("plan", "--from", out / "next", "--json", cwd=out).ok().json()["action"] == "none"
    project.run("rollback", "--stage", "prod", "--yes").ok()
    assert shipped(second)["Environment"]["Variables"].keys() == after.keys()
    assert ministack.http(second["apiId"], "GET", "/greet").status == 200


def test_a_portable_module_gets_the_keys_that_its_blocks_have_inherited(tmp_path, monkeypatch):
    from flowless.compiler.compile import compile_service
    from flowless.compiler.edits.keys import inherit
    from flowless.local.host import LocalHost
    from flowless.local.world import World

    def retry(text, **more):
        return {"type": "retry", "process": [{"type": "log", "message": text}], **more}

    def service(*blocks):
        Project(tmp_path).write({**worker_flow(), "process": list(blocks)})
        return compile_service(tmp_path)

    old = inherit(service(retry("'a'")), None)
    built, edited = (service(retry("'b'", name="new"), retry("'a'", name="named")) for _ in range(2))
    inherit(edited, old)
    function = edited.function("worker")
    baked = list(LocalHost(function, World([edited])).waits.keys.values())
    assert function.make_portable() and built.function("worker").make_portable()
    assert function.source == built.function("worker").source
    for name, value in function.module.variables.items():
        monkeypatch.setenv(name, value)
    assert (
        list(LocalHost(function, World([edited])).waits.keys.values()) == baked
        and ("worker", "retry") in baked
    )


@pytest.mark.parametrize(
    ("spoil", "args", "reason"),
    [
        (
            lambda out: (out / "hello.zip").write_bytes(b"other"),
            (),
            "hello.zip has changed since it was built",
        ),
        (lambda out: shutil.rmtree(out), (), "give the folder that `flowless build` wrote"),
        (lambda out: (out / "manifest.json").write_text('{"version": 1}'), (), "flowless 0.2 built"),
        (lambda out: None, ("--stage", "arm"), "its architecture is arm64 here, and the zip's is x86_64"),
        (lambda out: None, ("--stage", "busy"), "a setting of this stage changes its code"),
    ],
)
def test_a_build_that_does_not_fit_is_refused(project, spoil, args, reason):
    project.write(
        http_flow(), aws={"stages": {"arm": {"architecture": "arm64"}, "busy": {"metrics": "block"}}}
    )
    project.run("build").ok()
    spoil(project.folder / "build")
    done = project.run("plan", "--from", "build", *args)
    assert done.returncode == 1 and reason in done.stderr
