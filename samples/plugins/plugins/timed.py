"""A composite: a setting typed `Chain` holds other blocks."""

from flowless.plugin import Chain, Halt, Host, Message, Step, block


@block("timed", skippable=False)
def timed(process: Chain, host: Host, as_: str = "elapsedMs") -> Step:
    """Measure how long some blocks take.

    process: The blocks.
    as: The variable that gets the milliseconds.
    """

    def run(message: Message) -> Halt:
        started = host.clock.time()
        halt = process(message)
        message.vars[as_] = round((host.clock.time() - started) * 1000)
        return halt

    return run
