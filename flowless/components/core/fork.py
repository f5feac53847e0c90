from __future__ import annotations

from threading import Thread

from flowless.plugin import (
    DROP,
    Cancelled,
    Chain,
    FlowError,
    Halt,
    Message,
    Setting,
    Site,
    Step,
    Timeout,
    block,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site) -> None:
    for branch in site.block.chains:
        branch.resumable = False


@block("fork", plan=plan, skippable=False)
def fork(branches: Annotated[list[Chain], Setting(port="branch", least=1)]) -> Step:
    """Run sub-flows side by side, each on its own copy, and pass the incoming message on.

    The first failure cancels the others. A drop is ignored. A stop ends the flow with that
    branch's body and variables, so a rejection keeps its status.

    branches: The sub-flows.
    """

    def run(message: Message) -> Halt:
        copies = [message.copy() for _ in branches]
        for copy, lane in zip(copies, message.lane.split(branches), strict=True):
            copy.lane = lane
        halts: list[Halt] = [None] * len(branches)
        failures: list[BaseException] = []

        def run_branch(index: int) -> None:
            try:
                halts[index] = branches[index](copies[index])
            except BaseException as failure:
                if isinstance(failure, FlowError):
                    failure.within(f'fork branch "{branches[index].name or index}"')
                failures.append(failure)
                for copy in copies:
                    copy.lane.cancel()

        # A thread for each branch: nested forks could exhaust any pool, and then wait on it for ever.
        threads = [Thread(target=run_branch, args=(index,), daemon=True) for index in range(1, len(branches))]
        for thread in threads:
            with message.host.shield:
                thread.start()
        run_branch(0)
        for thread in threads:
            if not all(isinstance(failure, FlowError) for failure in failures):
                break
            thread.join(max(message.run.time_left(), 0))
            if thread.is_alive():
                raise Timeout
        if failures:
            # An interrupt outranks errors, and a cause outranks the cancellations that it led to.
            raise min(
                failures, key=lambda failure: (isinstance(failure, FlowError), isinstance(failure, Cancelled))
            )
        for copy, halt in zip(copies, halts, strict=True):
            if halt and halt != DROP:
                message.take_body(copy)
                message.vars.update(copy.vars)
                return halt
        return None

    return run
