"""The code of an earlier release, out of this repository's history."""

import io
import os
import subprocess
import tarfile

from tests.support.environment import ROOT, lacking

RELEASE = "633c954"


def checkout(folder, commit=RELEASE):
    """Gives the environment in which Python and `flowless` are that release's."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        lacking(f"commit {commit} in this repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(folder / "cli")])}
