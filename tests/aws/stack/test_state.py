"""The table, the bucket and the schedules in a template, and who may use them."""

import fnmatch
import json
import zipfile
from functools import partial

import pytest

from flowless.aws.stack.template import render
from flowless.compiler import names
from flowless.compiler.compile import compile_service
from tests.support.aws_calls import intercepting
from tests.support.cfn import cfn_lint
from tests.support.cli import cli
from tests.support.flows import one_flow, write_service
from tests.support.state_world import StateWorld

EVERYTHING = """
    flows:
      - {name: put, process: [{type: object-write, key: '"k"'}]}
      - {name: add, process: [{type: object-update, key: '"k"', value: body, as: new, ttl: 1h}]}
      - {name: get, process: [{type: object-read, key: '"k"'}]}
      - {name: del, process: [{type: object-delete, key: '"k"'}]}
      - {name: cache, process: [{type: cache-scope, key: '"k"', body: []}]}
      - {name: evict, process: [{type: invalidate-cache, key: '"k"'}]}
      - {name: once, process: [{type: dedupe, key: '"k"', process: [{type: validate, rules: [{expr: body != null}]}]}]}
      - name: join
        process:
          - {type: set-variable, settings: {name: whole, value: body}}
          - {type: split, items: '[body, body]', onError: abort}
          - {type: aggregate, completionTimeout: 1m, maxGroups: 1, onOverflow: complete}
          - {type: log, message: '"joined"'}
      - {name: wait, process: [{type: barrier, timeout: 1m, await: [{flow: get, key: '1', by: '1'}]}]}
      - name: pages
        source: {type: cron, settings: {schedule: "*/30 0 2 * * *", timezone: Europe/Berlin}}
        process: [{type: paginate, reserve: 1h, next: 'vars.page < 2 ? 1 : null', process: []}]
      - {name: daily, source: {type: cron, settings: {schedule: "@daily"}}, process: []}
"""


def template_of(folder, text=EVERYTHING):
    return render(compile_service(write_service(folder, text), purpose="build"))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return template_of(tmp_path_factory.mktemp("state"))


def properties(template, kind, flow):
    return template["Resources"][names.logical_id(kind, flow)]["Properties"]


def statements_of(template, flow):
    role = properties(template, "Function", flow)["Role"]["Fn::GetAtt"][0]
    return template["Resources"][role]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]


def test_the_template_is_valid(template):
    assert cfn_lint(template) == []


def test_a_service_without_state_has_no_table_and_no_bucket(tmp_path):
    text = "flows: [{name: f, source: {type: http, settings: {path: /f}}, process: []}]"
    assert not {"StateTable", "PayloadBucket"} & template_of(tmp_path, text)["Resources"].keys()
    resources = template_of(tmp_path, one_flow("- {type: dedupe, key: body, process: []}"))["Resources"]
    assert {"StateTable", "PayloadBucket"} & resources.keys() == {"StateTable"}


def test_the_bucket_is_private_and_never_expires_stored_objects_or_open_groups(template):
    bucket = template["Resources"]["PayloadBucket"]["Properties"]
    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert {rule["Prefix"] for rule in bucket["LifecycleConfiguration"]["Rules"]} == {
        *(f"object/{2**power}d/" for power in range(13)),
        "cache/",
        "deferred/",
        "parked/",
        "payloads/",
    }


def test_a_schedule_may_call_its_function_and_failed_runs_are_kept(template):
    schedule = properties(template, "Schedule", "pages")
    assert (schedule["ScheduleExpression"], schedule["ScheduleExpressionTimezone"]) == (
        "cron(0 2 * * ? *)",
        "Europe/Berlin",
    )
    target = schedule["Target"]
    assert "<aws.scheduler.scheduled-time>" in json.loads(target["Input"]).values()
    queue = target["DeadLetterConfig"]["Arn"]
    allowed = properties(template, "ScheduleRole", "pages")["Policies"][0]["PolicyDocument"]["Statement"]
    assert [(each["Action"], each["Resource"]) for each in allowed] == [
        (["lambda:InvokeFunction"], [target["Arn"]]),
        (["sqs:SendMessage"], [queue]),
    ]
    assert (
        properties(template, "TickRetries", "pages")["DestinationConfig"]["OnFailure"]["Destination"] == queue
    )
    assert any(queue in each["Resource"] for each in statements_of(template, "pages"))
    assert properties(template, "FailedTicks", "pages")["MessageRetentionPeriod"] == 14 * 86400
    assert properties(template, "Function", "pages")["RecursiveLoop"] == "Allow"


def accesses(call):
    """The IAM actions that a call needs, each with its key."""
    params = call.params
    if call.operation == "ListObjectsV2":
        return [("s3:ListBucket", params["Prefix"])]
    if call.service == "s3":
        return [(f"s3:{call.operation}", f"/{params['Key']}")]
    if call.operation == "TransactWriteItems":
        writes = [(f"{kind}Item", write) for item in params["TransactItems"] for kind, write in item.items()]
    elif call.operation == "BatchWriteItem":
        writes = [
            (call.operation, each["DeleteRequest"]) for each in next(iter(params["RequestItems"].values()))
        ]
    elif call.operation == "Query":
        writes = [("Query", {"Key": {"pk": params["ExpressionAttributeValues"][":pk"]}})]
    else:
        writes = [(call.operation, params)]
    return [(f"dynamodb:{action}", (each.get("Key") or each["Item"])["pk"]["S"]) for action, each in writes]


def allows(statement, action, key):
    if action not in statement["Action"]:
        return False
    if action == "s3:ListBucket":
        patterns = statement["Condition"]["StringLikeIfExists"]["s3:prefix"]
    elif action.startswith("s3:"):
        patterns = [resource["Fn::Join"][1][1] for resource in statement["Resource"]]
    else:
        patterns = statement["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]
    return any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)


def test_each_role_allows_the_calls_that_its_function_makes_and_no_other_space_of_keys(template, tmp_path):
    world, made = StateWorld(tmp_path, EVERYTHING), set()
    large = "x" * 400_000
    runs = [
        ("wait", large),
        *((flow, large) for flow in ("put", "put", "add", "get", "del", "cache", "cache", "evict")),
    ]
    for flow, body in [*runs, ("once", None), ("once", 1), ("join", large), ("join", 1), ("pages", large)]:

        def note(call, proceed, flow=flow):
            if call.service != "sqs":
                made.update((flow, *access) for access in accesses(call))
            return proceed()

        with intercepting(note):
            assert world.start(flow, body).error is None
            # The barrier's notes are handled in the function that waits.
            if flow not in ("wait", "put", "add"):
                with intercepting(
                    lambda call, proceed, flow=flow: note(call, proceed, flow.replace("get", "wait"))
                ):
                    world.settle()
    with intercepting(partial(note, flow="daily")):
        world.host(world.function("daily")).call({})
    assert len(world.logged("joined")) == 2 and world.dead_letters() == []
    denied = [
        call for call in made if not any(allows(each, *call[1:]) for each in statements_of(template, call[0]))
    ]
    assert denied == []
    for action, key in (
        ("dynamodb:UpdateItem", "object#k"),
        ("dynamodb:GetItem", "cache#k"),
        ("s3:GetObject", "/volatile/k"),
    ):
        assert not any(allows(each, action, key) for each in statements_of(template, "get"))


def test_a_bundle_holds_only_the_state_code_that_its_flow_uses(tmp_path):
    cli("build", write_service(tmp_path, EVERYTHING), "--out", tmp_path / "out").ok()

    def modules(flow):
        paths = zipfile.ZipFile(tmp_path / "out" / f"{flow}.zip").namelist()
        assert not any("awscrt" in path or "cronsim" in path for path in paths)
        return {path.removeprefix("flowless/runtime/") for path in paths if path.endswith(".py")}

    assert not any(path.startswith(("state/blobs", "queues/")) for path in modules("daily"))
    assert not {"state/parking.py", "state/groups.py", "queues/own.py"} & (modules("put") | modules("once"))
    assert not {"state/groups.py", "state/store.py"} & modules("pages")
