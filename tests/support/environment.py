"""What a test may assume about the machine it runs on."""

import os
import shutil
import socket
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ACCOUNT = "111111111111"
OTHER_ACCOUNT = "222222222222"
REGION = "us-east-1"


def aws_env(endpoint, account=ACCOUNT, region=REGION):
    """Variables that point every AWS client at `endpoint`, with dummy credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": account,
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def make_environment_safe():
    """Replace this process's AWS settings, so that a mistake cannot reach a real account."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(aws_env(refusing_url()))
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = ",".join(
        filter(None, ["127.0.0.1", "localhost", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])
    )


def refusing_url():
    """A loopback URL that refuses connections: this process holds the port and never listens."""
    return f"http://127.0.0.1:{_held_socket().getsockname()[1]}"


@cache
def _held_socket():
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def lacking(what):
    """Skip the test, or fail it in CI, where everything must be installed."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed, and CI must run every test", pytrace=False)
    pytest.skip(f"needs {what}")


def needs(*programs):
    """The path of the first program. Call it in a test or a fixture, which is skipped if one is missing."""
    paths = [shutil.which(program) or lacking(program) for program in programs]
    return paths[0]


def shared(*parts):
    """A path in the optional `shared` folder beside the checkout. Skips the test or module without it."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"needs {Path('..', 'shared', *parts)}", allow_module_level=True)
    return path
