"""Packages each contender as its own tool does, and adds the bytecode that an expert would ship."""

import json
import os
import re
import shutil
from pathlib import Path

from bench.harness.measure import Function
from tests.support import tools
from tests.support.cli import cli
from tests.support.environment import ACCOUNT, REGION
from tests.support.lambda_function import unpack

PEERS = Path(__file__).resolve().parents[1] / "peers"
CHALICE = "chalice==1.34.0"
POWERTOOLS = "aws-lambda-powertools==3.42.2"


def flowless(source, folder, env, *, events, metrics=True):
    """The functions that `flowless build` makes of a flow file, by flow. `env` fills the file's `env`."""
    folder.mkdir(exist_ok=True)
    aws = {"events": {"level": "full" if events else "off"}, **({} if metrics else {"metrics": "off"})}
    (folder / source.name).write_text(f"{source.read_text()}\naws: {json.dumps(aws)}\n")
    out = folder / "build"
    cli("build", folder, "--out", out, env=env).ok()
    template = json.loads((out / "template.json").read_text())
    return {
        flow: Function(
            unpack(out / entry["zip"], folder / flow),
            entry["handler"],
            (out / entry["zip"]).stat().st_size,
            _deployed_env(template, entry["key"], env),
        )
        for flow, entry in json.loads((out / "manifest.json").read_text())["functions"].items()
    }


def _deployed_env(template, code_key, env):
    """The variables that the stack would give the function with that code."""
    resources = template["Resources"]
    pseudo = {"AWS::AccountId": ACCOUNT, "AWS::Region": REGION, "AWS::Partition": "aws"}

    def reference(name):
        if name in resources and resources[name]["Type"] == "AWS::SNS::Topic":
            return f"arn:aws:sns:{REGION}:{ACCOUNT}:events"
        return pseudo.get(name) or re.sub(r"\W", "-", name.lower())

    def resolve(value):
        match value:
            case {"Ref": name}:
                return reference(name)
            case {"Fn::Sub": str(text)}:
                return re.sub(r"\$\{([^}]+)\}", lambda found: reference(found[1]), text)
            case str() | int():
                return str(value)
        raise NotImplementedError(f"the benchmarks cannot resolve {value}")

    [function] = [
        resource["Properties"]
        for resource in resources.values()
        if resource["Type"] == "AWS::Lambda::Function" and resource["Properties"]["Code"]["S3Key"] == code_key
    ]
    variables = function.get("Environment", {}).get("Variables", {})
    # A condition guards a parameter that may be left out, and only `env` gives any.
    always = {name: value for name, value in variables.items() if "Fn::If" not in value}
    return {**{name: resolve(value) for name, value in always.items()}, **env}


def _copy_app(script, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(PEERS / script, folder / "app.py")


def chalice(script, folder):
    """By `chalice package`."""
    python = tools.venv("chalice", CHALICE, "boto3", python=tools.python313())
    project = folder.with_name(f"{folder.name}-project")
    _copy_app(script, project)
    shutil.copy(PEERS / "logic.py", _made(project / "vendor"))
    config = {"version": "2.0", "app_name": "peer", "manage_iam_role": False, "iam_role_arn": "unused"}
    (_made(project / ".chalice") / "config.json").write_text(json.dumps(config))
    (project / "requirements.txt").touch()
    env = {**os.environ, "PYTHONPATH": str(project / "vendor"), "PYTHONDONTWRITEBYTECODE": "1"}
    tools.run(python.with_name("chalice"), "package", "out", cwd=project, env=env)
    return _compiled(unpack(project / "out" / "deployment.zip", folder), "app.app")


def powertools(script, folder, *others):
    """As `sam build` does: the wheels unpacked beside the handler."""

    def install(target):
        tools.uv("pip", "install", "--quiet", "--python", tools.python313(), "--target", target, POWERTOOLS)

    shutil.copytree(tools.installed("powertools", POWERTOOLS, install), folder)
    return plain(script, folder, *others)


def plain(script, folder, *others):
    _copy_app(script, folder)
    for name in ("logic.py", *others):
        shutil.copy(PEERS / name, folder)
    return _compiled(folder, "app.handler")


def _compiled(folder, handler):
    """Lambda never checks this kind of bytecode against its source, so it loads as fast as flowless's."""
    tools.run(tools.python313(), "-m", "compileall", "-qf", "--invalidation-mode=unchecked-hash", folder)
    return Function(folder, handler, os.path.getsize(shutil.make_archive(str(folder), "zip", folder)))


def publishing(peer, events):
    """`peer`, made to publish `events` with boto3 after each call."""
    shutil.copy(PEERS / "publishing.py", peer.folder)
    (peer.folder / "events.json").write_text(json.dumps(events))
    env = {**peer.env, "PEER_HANDLER": peer.handler, "TOPIC": f"arn:aws:sns:{REGION}:{ACCOUNT}:events"}
    return Function(peer.folder, "publishing.handler", peer.zip_bytes, env)


def _made(folder):
    folder.mkdir(exist_ok=True)
    return folder
