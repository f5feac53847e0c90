from __future__ import annotations

from flowless.components.models.memory import SPACE, Memory
from flowless.plugin import Host, Message, Site, Step, TextExpr, block


def plan(site: Site) -> None:
    site.needs.state.use_store(SPACE, "delete")


@block("clear-agent-memory", plan=plan)
def clear_agent_memory(host: Host, thread_id: TextExpr) -> Step:
    """Erase a conversation of `ai-agent`, if there is one.

    threadId: The agent's `memoryThreadId`.
    """
    memory = Memory(host)

    def run(message: Message) -> None:
        if thread := thread_id(message):
            memory.clear(thread)

    return run
