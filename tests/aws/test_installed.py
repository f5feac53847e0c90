"""flowless as users install it, away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.environment import ROOT, needs
from tests.support.tools import run, uv


def from_a_wheel(folder):
    # By way of the sdist, so that both hold everything.
    uv("build", "--quiet", "--out-dir", folder / "dist", ROOT)
    return next((folder / "dist").glob("*.whl"))


def from_git(folder):
    needs("git")
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_a_wheel, from_git])
def test_it_builds_and_deploys_from_any_folder(ministack, tmp_path, source):
    venv = tmp_path / "venv"
    uv("venv", "--quiet", "--python", sys.executable, venv)
    uv("pip", "install", "--quiet", "--no-deps", "--python", venv, source(tmp_path))
    # The dependencies are borrowed. A path added this way brings no editable install with it.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    project = shutil.copytree(ROOT / "samples/orders", tmp_path / "project")
    # A region with no foundation stack yet, which the packaged template must then create.
    region = "eu-west-2" if source is from_git else "eu-west-3"
    flowless = ["env", *(f"{k}={v}" for k, v in ministack.env(region=region).items()), venv / "bin/flowless"]

    home = run(venv / "bin/python", "-c", "import flowless; print(flowless.__file__)", cwd=project)
    run(*flowless, "build", cwd=project)
    stack = json.loads(run(*flowless, "deploy", "--yes", "--json", cwd=project, stdin=subprocess.DEVNULL))

    assert home.startswith(str(venv))
    assert (project / "build/orders-api.zip").is_file()
    assert ministack.http(stack["apiId"], "POST", "/orders", {"amount": 5}).status == 202
