"""Tools that cannot share the project's environment, installed on first use under .tools/."""

import fcntl
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.environment import ROOT, lacking, needs

TOOLS = (ROOT / ".tools").resolve()


def installed(name, recipe, install):
    """The folder `.tools/<name>`, filled by `install(folder)` unless it was last made from `recipe`."""
    folder = TOOLS / name
    stamp = folder / ".recipe"
    TOOLS.mkdir(exist_ok=True)
    with open(TOOLS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A venv holds absolute paths, so a moved checkout needs a new one.
        wanted = repr((str(folder), recipe))
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            stamp.write_text(wanted)
    return folder


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def uv(*args):
    # System certificates, so that an index behind a company's own authority works as it does for pip.
    return run(sys.executable, "-m", "uv", *args, env={**os.environ, "UV_NATIVE_TLS": "1"}, cwd=TOOLS)


def venv(name, *requirements, python=sys.executable):
    """The interpreter of a cached environment that holds `requirements`, precompiled."""

    def install(folder):
        uv("venv", "--quiet", "--python", python, folder)
        uv("pip", "install", "--quiet", "--compile-bytecode", "--python", folder, *requirements)

    return installed(name, (os.path.realpath(python), requirements), install) / "bin" / "python"


def npm_folder(name, *packages):
    """A cached folder whose node_modules holds `packages`."""
    npm = needs("npm", "node")

    def install(folder):
        run(npm, "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", *packages)

    return installed(name, packages, install)


@cache
def find_python(version="3.13"):
    """An interpreter of that version, from PATH, pyenv or uv, or None."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [
        shutil.which(f"python{version}"),
        *pyenv.glob(f"versions/{version}.*/bin/python{version}"),
        *Path.home().glob(f".local/share/uv/python/cpython-{version}.*/bin/python{version}"),
    ]
    for candidate in filter(None, candidates):
        # A pyenv shim exists for every version, and fails unless that one is selected.
        done = subprocess.run([candidate, "-c", "import sys; print(sys.executable)"], capture_output=True)
        if done.returncode == 0:
            return done.stdout.decode().strip()
    return None


def python313():
    """Python 3.13, which functions run on. Skips the test without it."""
    return find_python("3.13") or lacking("Python 3.13")


LAMBDA_SDK = ("boto3==1.42.97", "botocore==1.42.97")
"""Lambda's Python runtimes lag behind the newest SDK. This version is the one last reported there."""


@cache
def lambda_python():
    """Python 3.13 with only what Lambda provides: its runtime client and a precompiled, older boto3."""
    return venv("lambda-runtime", "awslambdaric==4.2.3", *LAMBDA_SDK, python=python313())
