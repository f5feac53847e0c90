"""State and parking in a deployed stack, with IAM enforced."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import cli
from tests.support.flows import write_service
from tests.support.waiting import eventually

SERVICE = """
    service: {name: joining}
    aws: {events: {level: "off"}}
    flows:
      - name: double
        source: {type: http, settings: {path: /double}}
        process:
          - {type: split}
          - {type: set-payload, value: body * 2}
          - {type: aggregate}
          - {type: object-write, key: '"doubled"'}
      - name: ship
        source: {type: http, settings: {path: /ship}}
        process:
          # Inserted here.
          - {type: barrier, timeout: 5m, await: [{flow: pay, key: body.id, by: body.id}]}
          - {type: object-write, key: '"shipped"', value: '[body.id, "old code"]'}
      - name: pay
        source: {type: http, settings: {path: /pay}}
        process:
          - {type: dedupe, key: body.id, process: [{type: object-write, key: '"paid"', value: body.receipt}]}
      - name: sync
        source: {type: http, settings: {path: /sync}}
        process:
          - {type: paginate, reserve: 1h, next: 'vars.page < 3 ? vars.page : null', process: []}
          - {type: object-write, key: '"pages"', value: vars.page}
      - name: count
        source: {type: http, settings: {path: /count}}
        process: [{type: object-update, key: '"hits"', value: "(current == null ? 0 : current) + 1", ttl: 1h}]
      - name: read
        source: {type: http, settings: {path: "/read/{key}"}}
        process: [{type: object-read, key: vars.key}]
"""


class Deployment:
    def __init__(self, ministack, folder):
        self._ministack, self._folder = ministack, folder
        self.deploy(SERVICE)

    def deploy(self, text):
        folder = write_service(self._folder, text)
        self._api = cli("deploy", folder, "--yes", "--json", env=self._ministack.env()).ok().json()["apiId"]

    def post(self, path, body):
        return self._ministack.http(self._api, "POST", path, body).status

    def read(self, key):
        return json.loads(self._ministack.http(self._api, "GET", f"/read/{key}").text or "null")


@pytest.fixture(scope="module")
def stack(ministack, tmp_path_factory):
    return Deployment(ministack, tmp_path_factory.mktemp("joining"))


def test_a_split_of_500_elements_is_aggregated_back_in_order(stack):
    assert stack.post("/double", list(range(500))) == 202
    assert eventually(lambda: stack.read("doubled"), 240) == list(range(0, 1000, 2))


def test_simultaneous_updates_all_count(stack):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: stack.post("/count", {}), range(20))) == [200] * 20
    assert stack.read("hits") == 20


def test_a_paged_run_goes_on_over_invocations(stack):
    assert stack.post("/sync", {}) == 202
    assert eventually(lambda: stack.read("pages"), 60) == 3


def test_a_parked_message_resumes_on_the_code_of_a_later_deploy(stack):
    assert stack.post("/ship", {"id": 7}) == 202
    stack.deploy(SERVICE.replace("# Inserted here.", "- {type: fail}").replace("old code", "new code"))
    assert stack.read("shipped") is None
    payment = {"id": 7, "receipt": "r" * 500_000}
    assert [stack.post("/pay", payment) for _ in range(2)] == [200, 204]
    assert eventually(lambda: stack.read("shipped"), 60) == [7, "new code"]
    assert stack.read("paid") == payment["receipt"]
