from __future__ import annotations

from flowless.components.models.memory import SPACE, Memory
from flowless.plugin import Host, Message, Site, Step, TextExpr, block


def plan(site: Site) -> None:
    site.needs.state.use_store(SPACE, "delete")
    if site.settings.agent_id:
        site.warn("a service's agents share their threads, so this erases the thread for all", "agentId")


@block("clear-agent-memory", plan=plan)
def clear_agent_memory(host: Host, thread_id: TextExpr, agent_id: str = "") -> Step:
    """Erase a conversation of `ai-agent`, if there is one.

    threadId: The agent's `memoryThreadId`.
    agentId: Accepted and unused: agents that name the same thread share it.
    """
    memory = Memory(host)

    def run(message: Message) -> None:
        if thread := thread_id(message):
            memory.clear(thread)

    return run
