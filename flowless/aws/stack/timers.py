"""Lets a function set timers, and gives them the role with which they reach its queue.

They are in the default schedule group, under a prefix, since an account has only 500 groups.
"""

from flowless.aws.stack.builder import Stack, arn_of, ref, sub
from flowless.compiler import names
from flowless.compiler.policies import policy_document, trust_policy


def add(stack: Stack) -> None:
    for function in stack.functions:
        timers, queue = function.config.get("timers"), function.needs.queues.own
        if not (timers and queue):
            continue
        role_id = names.logical_id("TimerRole", function.name)
        own_account = {"StringEquals": {"aws:SourceAccount": ref("AWS::AccountId")}}
        queues = [arn_of(queue.logical_id), arn_of(queue.dead_letter_id)]
        sends = policy_document([{"Effect": "Allow", "Action": ["sqs:SendMessage"], "Resource": queues}])
        role = {
            "RoleName": sub(timers["role"].format(region="${AWS::Region}")),
            "AssumeRolePolicyDocument": trust_policy("scheduler", Condition=own_account),
            "Policies": [{"PolicyName": "timers", "PolicyDocument": sends}],
        }
        stack.add(role_id, "AWS::IAM::Role", role)
        place = "arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}"
        actions = ["scheduler:CreateSchedule", "scheduler:DeleteSchedule"]
        stack.grant(function, actions, [sub(f"{place}:schedule/default/{timers['prefix']}*")])
        to_scheduler = {"StringEquals": {"iam:PassedToService": "scheduler.amazonaws.com"}}
        stack.grant(function, ["iam:PassRole"], [arn_of(role_id)], to_scheduler)
        stack.description.setdefault("timers", {})[role_id] = timers["prefix"]
