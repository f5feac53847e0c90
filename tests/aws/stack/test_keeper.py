"""The function that keeps dead letters, in a template and in a build."""

import json

import pytest

from flowless.aws.deploy.interim import without_entrances
from flowless.aws.deploy.plan import every_resource, explain
from flowless.aws.stack.metadata import description_of
from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from tests.support.environment import ACCOUNT, REGION
from tests.support.iam import Request, simulate
from tests.support.services import Project, http_flow, worker_flow

TICK = {**http_flow("tick"), "source": {"type": "cron", "settings": {"schedule": "@daily"}}}


def rendered(folder, *flows, name="shop"):
    return render(compile_service(Project(folder, name).write(*flows).folder, purpose="build"))


def part(template, keeper, key):
    return template["Resources"][keeper[key]]["Properties"]


def policy_of(template, keeper):
    """With the ARNs that CloudFormation would fill in."""

    def filled(value):
        match value:
            case {"Fn::GetAtt": ["PayloadBucket", _]}:
                return "arn:aws:s3:::state"
            case {"Fn::GetAtt": [name, _]}:
                properties = template["Resources"][name]["Properties"]
                return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{properties.get('QueueName', name)}"
            case {"Fn::Join": [_, parts]}:
                return "".join(map(filled, parts))
            case dict():
                return {key: filled(each) for key, each in value.items()}
        return list(map(filled, value)) if isinstance(value, list) else value

    return filled(part(template, keeper, "roleLogicalId")["Policies"][0]["PolicyDocument"])


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return rendered(tmp_path_factory.mktemp("keeper"), http_flow(), worker_flow(), TICK)


def test_only_a_service_with_dead_letter_queues_has_a_keeper(tmp_path):
    assert "Keeper" not in json.dumps(rendered(tmp_path, http_flow()))
    assert len(description_of(rendered(tmp_path, TICK))["keepers"]) == 1


def test_it_reaches_dead_letters_and_their_objects_and_nothing_else(template):
    described = description_of(template)
    policy, work = policy_of(template, described["keepers"][0]), described["queues"]["work"]
    queue = f"arn:aws:sqs:{REGION}:{ACCOUNT}:"
    allowed = [
        ("sqs:SendMessage", queue + work["deadLetterName"]),
        ("sqs:DeleteMessage", queue + described["schedules"]["tick"]["deadLetterName"]),
        ("s3:GetObject", "arn:aws:s3:::state/payloads/a"),
        ("s3:PutObject", "arn:aws:s3:::state/parked/a"),
    ]
    denied = [
        ("sqs:ReceiveMessage", queue + work["name"]),
        ("sqs:SendMessage", queue + work["name"]),
        ("sqs:PurgeQueue", queue + work["deadLetterName"]),
        ("s3:GetObject", "arn:aws:s3:::state/object/a"),
        ("s3:DeleteObject", "arn:aws:s3:::state/payloads/a"),
    ]
    role = f"arn:aws:iam::{ACCOUNT}:role/keeper"
    verdicts = simulate([Request(role, *each, [policy], account=ACCOUNT) for each in allowed + denied])
    assert verdicts == ["Allowed"] * len(allowed) + ["ImplicitlyDenied"] * len(denied)


def test_the_fullest_stack_has_every_queue_kept_within_the_size_of_a_policy(tmp_path):
    process = [{"type": "split"}, {"type": "log"}]
    flows = [worker_flow(f"f{n}", f"{n}" + "s" * 70, process=process) for n in range(53)]
    template = rendered(tmp_path, *flows, name="n" * 40)
    described = description_of(template)
    kept = []
    for keeper in described["keepers"]:
        policy = json.dumps(policy_of(template, keeper), separators=(",", ":"))
        queues = json.loads(part(template, keeper, "scheduleLogicalId")["Target"]["Input"])["queues"]
        assert len(policy) < 9000 and all(name in policy for name in queues)
        kept += queues
    assert sorted(kept) == sorted(queue["deadLetterName"] for queue in described["queues"].values())
    assert len(kept) == 106


def test_a_plan_names_it_and_a_halted_destroy_leaves_it_running(template):
    lines = [str(change) for change in explain({}, template, every_resource(template, "Add"))]
    assert "+ keeper of dead letters" in lines
    assert not [line for line in lines if "DeadLetterKeeper" in line or "logs:" in line]
    resources = without_entrances(template)["Resources"]
    schedules = [name for name, it in resources.items() if it["Type"] == "AWS::Scheduler::Schedule"]
    assert schedules == [description_of(template)["keepers"][0]["scheduleLogicalId"]]


def test_a_flow_may_have_its_name(tmp_path):
    project = Project(tmp_path).write(worker_flow("dead-letter-keeper"))
    functions = project.run("build", "--json").ok().json()["functions"]
    resources = json.loads((tmp_path / "build/template.json").read_text())["Resources"].values()
    keys = [it["Properties"]["Code"]["S3Key"] for it in resources if it["Type"] == "AWS::Lambda::Function"]
    assert sorted(keys) == sorted({entry["key"] for entry in functions.values()})
