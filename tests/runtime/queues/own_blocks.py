"""A plugin for the tests: runs a flow again for each item, from the function's own queue."""

from flowless.plugin import DROP, Host, ListExpr, Step, block
from flowless.runtime.queues.own import Task, own_queue


def plan(site):
    site.needs.queues.own_queue(site, site.settings.flow)


@block("scatter", plan=plan)
def scatter(host: Host, items: ListExpr, delay: int = 0, flow: str = "") -> Step:
    queue = own_queue(host)
    queue.on("item", lambda delivery: delivery.run())

    def tasks(message):
        for index, item in enumerate(items(message)):
            part = message.copy()
            part.set_body(item)
            yield Task("item", message.derive_id(index), part, delay)

    def run(message):
        if "kind" in getattr(message.run.transport, "sys", ()):
            return None
        queue.send(tasks(message), message.run.invocation, flow)
        return DROP

    return run
