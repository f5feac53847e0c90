"""Refresh tokens that may be used once, shared by threads, functions and deploys."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from urllib.parse import parse_qs

import pytest

from flowless.components.rest import refreshing
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.aws_stub import Stub
from tests.support.queue_world import Crash
from tests.support.state_world import FAULTS, StateWorld, fault_at, interleave
from tests.support.web import OK

SERVICE = """
env: [{name: URL}, {name: FIRST}]
connectors:
  - name: api
    type: http-client
    settings:
      baseURL: ${URL}
      auth: {type: oauth2, tokenURL: "${URL}/token", clientID: id, clientSecret: secret, refreshToken: "${FIRST}"}
flows:
  - {name: a, process: [{type: rest, connector: api}]}
  - {name: b, process: [{type: rest, connector: api}]}
  - {name: c, process: [{type: rest, connector: api}]}
"""


class Provider:
    """Also the API. It takes only its newest tokens, and a spent refresh token ends the sign-in."""

    def __init__(self):
        self.count, self.is_revoked, self.rotates = 0, False, True
        self.refresh, self.access = "s3cret-refresh-0", ""
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            if request.path != "/token":
                return OK if request.headers["authorization"] == f"Bearer {self.access}" else (401, {}, "")
            [given] = parse_qs(request.body.decode())["refresh_token"]
            self.is_revoked |= given != self.refresh
            if self.is_revoked:
                return 400, {}, json.dumps({"error": "invalid_grant", "error_description": f"bad {given}"})
            self.count += 1
            self.access = f"s3cret-access-{self.count}"
            grant = {"access_token": self.access, "expires_in": 3600}
            if self.rotates:
                self.refresh = grant["refresh_token"] = f"s3cret-refresh-{self.count}"
            return 200, {}, json.dumps(grant)


@pytest.fixture
def provider(monkeypatch):
    provider = Provider()
    with Stub(provider) as stub:
        monkeypatch.setenv("URL", stub.url)
        monkeypatch.setenv("FIRST", provider.refresh)
        yield provider


@pytest.fixture
def world(tmp_path, provider):
    with contextlib.closing(StateWorld(tmp_path, SERVICE)) as world:
        yield world


def outcomes(world, flows):
    return [world.start(flow).outcome for flow in flows]


@pytest.mark.parametrize("rotates", [True, False])
def test_functions_and_deploys_share_the_newest_token(world, provider, rotates):
    provider.rotates = rotates
    for flows in ("abc", "cab", "bb"):
        assert set(outcomes(world, flows)) == {"ok"}
        world.clock.advance(3600)
        world.redeploy(SERVICE.replace("api", f"api-{flows}"))
    assert provider.count == 3


def test_a_live_token_costs_no_call_to_aws(world):
    world.start("a")
    with recording() as calls:
        assert outcomes(world, "aab") == ["ok"] * 3
    assert [call.operation for call in calls] == ["GetItem"]


def test_a_refused_token_is_renewed_once_for_all(world, provider):
    outcomes(world, "abc")
    provider.access = "withdrawn"
    assert (outcomes(world, "abc"), provider.count) == (["ok"] * 3, 2)


@pytest.mark.slow
def test_functions_that_race_make_one_request(world, provider):
    for seed in range(8):
        runs = interleave(seed, *(lambda flow=flow: world.start(flow) for flow in "abc"))
        assert ([run.outcome for run in runs], provider.count) == (["ok"] * 3, seed + 1)
        world.clock.advance(3600)


def test_threads_of_one_function_make_one_request(world, provider):
    world.host(world.function("a"))
    with ThreadPoolExecutor(8) as pool:
        assert {run.outcome for run in pool.map(world.start, "a" * 16)} == {"ok"}
    assert provider.count == 1


@pytest.mark.parametrize(
    ("position", "fault"), [each for each in product(range(4), FAULTS) if each != (2, "crash before")]
)
def test_a_fault_in_the_table_does_not_lose_the_token(world, provider, position, fault):
    """The calls read, lease, save and release. Nothing can survive a crash just before the saving."""
    with fault_at(position, fault) as calls, contextlib.suppress(Crash):
        world.start("a")
    assert len(calls) > position
    if fault.startswith("crash"):
        world.redeploy(SERVICE)
    world.clock.advance(3600)
    assert (outcomes(world, "ab"), provider.is_revoked) == (["ok"] * 2, False)


def test_no_refresh_follows_one_that_is_not_saved(world, provider):
    def refuse_saving(call, proceed):
        if "#refresh" in call.params.get("UpdateExpression", ""):
            raise refused(call)
        return proceed()

    with intercepting(refuse_saving):
        assert outcomes(world, "a") == ["ok"]
        assert "another invocation" in world.start("b", seconds=2.05).error.text
        world.clock.advance(3600)
        assert world.start("a").error.kind == "intermittent"
    assert (outcomes(world, "ab"), provider.count) == (["ok"] * 2, 2)
    assert "s3cret" not in "".join(world.lines)


def test_no_refresh_begins_when_its_answer_could_be_lost(world, provider):
    assert (world.start("a", seconds=1.5).error.kind, provider.count) == ("intermittent", 0)


def test_a_revoked_sign_in_says_what_to_do_and_a_new_token_starts_afresh(world, provider, monkeypatch):
    world.start("a")
    provider.is_revoked = True
    world.clock.advance(3600)
    error = world.start("a").error
    assert '"refreshToken" needs a new one' in error.text
    assert "s3cret" not in str([error.text, error.body, world.lines, world.events()])
    provider.is_revoked, provider.refresh = False, "s3cret-anew"
    monkeypatch.setenv("FIRST", provider.refresh)
    world.redeploy(SERVICE)
    assert outcomes(world, "ab") == ["ok"] * 2


def test_local_runs_keep_a_real_providers_token_in_a_private_file(tmp_path, provider, monkeypatch):
    monkeypatch.setattr(refreshing, "is_loopback", lambda host: False)
    for _ in range(3):
        with contextlib.closing(StateWorld(tmp_path, SERVICE)) as world:
            assert outcomes(world, "a") == ["ok"]
    [file] = (tmp_path / ".flowless/oauth").iterdir()
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("s3cret-refresh-3", 0o600)
