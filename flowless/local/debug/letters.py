"""Runs a deployed stage's dead letter on this machine, through the flow's own queue."""

from __future__ import annotations

from dataclasses import dataclass, field

from flowless.compiler.edits.outline import Outline
from flowless.compiler.needs.queues import queues_of
from flowless.compiler.service import Function
from flowless.language.problems import UserError
from flowless.local.queue_admin import bucket_of, resend
from flowless.local.service import Result
from flowless.local.world import World
from flowless.runtime.errors import FlowError
from flowless.runtime.queues.redrive import DeadLetter
from flowless.runtime.run import Run


@dataclass
class FetchedLetter:
    letter: DeadLetter
    outline: Outline
    """Of the deployed flows, by whose keys a message goes on in mid-flow."""
    objects: dict[str, str] = field(default_factory=dict)
    """What it refers to in the service's bucket."""


def run_letter(fetched: FetchedLetter, function: Function, world: World) -> Result:
    """Of its last attempt, with all the other runs. Raises UserError if it never reaches the flow."""
    letter, runs, previous_on_run = fetched.letter, list[Run](), world.on_run

    def on_run(run: Run) -> None:
        runs.append(run)
        previous_on_run(run)

    world.on_run = on_run
    problem = ""
    if consumers := queues_of(function.service).get(letter.subject):
        for key, text in fetched.objects.items():
            bucket_of(consumers[0], world.account).put(key, text)
        resend(letter, consumers[0], consumers[0], world.account)
        world.pump.prefer(function)
    elif letter.subject == f"cron:{function.name}" and function.needs.schedules.schedule:
        try:
            world.host(function).call(letter.body)
        except FlowError as error:
            problem = error.text
    else:
        raise UserError(f'the dead letter is of "{letter.subject}", which the local flows do not read')
    world.settle()
    if not runs:
        problem = next((each.error for each in world.dead_letters()), problem or "its source passed it over")
        raise UserError(f'the dead letter did not reach flow "{function.name}": {problem}')
    first = runs[0]
    last = [
        run for run in runs if (run.invocation.host, run.event_id) == (first.invocation.host, first.event_id)
    ][-1]
    return Result(last, [run for run in runs if run is not last])
