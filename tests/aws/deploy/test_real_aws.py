"""The checks for a real account, on the emulator."""

import json

import pytest

from tests import real_aws
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT


@pytest.fixture
def cloud(ministack, tmp_path, monkeypatch):
    for name, value in ministack.env().items():
        monkeypatch.setenv(name, value)

    class Emulated(real_aws.Cloud):
        def request(self, stack, method, path, body=None):
            response = ministack.http(stack["apiId"], method, path, body)
            return response.status, json.loads(response.body or "null")

        def url(self, stack):
            return f"{ministack.url}/_aws/execute-api/{stack['apiId']}/$default"

        def account(self, env):
            return OTHER_ACCOUNT if env else ACCOUNT

    return Emulated(tmp_path, ministack.env(OTHER_ACCOUNT), idle=0, pause=0)


EMULATOR_DIFFERS = {
    # It leaves %25 as it is. What AWS does is one of the things to find out.
    "paths": "NOT CONFIRMED: AssertionError: /echo/100%25 gives",
    # It answers with the template's spelling of the limits, which the SDK does not read.
    "throttles": "NOT CONFIRMED: KeyError: 'ThrottlingRateLimit'",
}


@pytest.mark.parametrize("check", real_aws.CHECKS)
def test_a_check_says_what_it_finds(cloud, check):
    (found,) = real_aws.run(cloud, [check]).values()
    assert found.startswith(EMULATOR_DIFFERS.get(check.__name__, "confirmed"))
