"""What a deploy does to the consumer groups of Kafka sources."""

from typing import Any

from flowless.plugin.edits import StoredState, Template, description_of
from flowless.plugin.planning import names

_CONFIGS = ("AmazonManagedKafkaEventSourceConfig", "SelfManagedKafkaEventSourceConfig")
_FIXED = (*_CONFIGS, "EventSourceArn", "SelfManagedEventSource", "StartingPosition", "Topics")


class GroupState(StoredState):
    def losses(self, old: Template, new: Template) -> list[tuple[str, str]]:
        """A renamed flow's source gets a new consumer group, which would skip or repeat records."""
        before, after = _consumer_groups(old), _consumer_groups(new)
        begun = {topic for group, (topic, is_default) in after.items() if is_default and group not in before}
        return [
            (f'the consumer group of topic "{topic}"', f"holds its offsets; keep them with groupId: {group}")
            for group, (topic, _) in before.items()
            if group not in after and topic in begun
        ]

    def outdated(self, old: Template, new: Template) -> dict[str, str]:
        """Lambda can change neither a mapping's topic nor its group, and allows one mapping for a group."""
        before, after = _mappings(old), _mappings(new)
        if all(fixed == before.get(name) for name, fixed in after.items()):
            return {}
        note = "first, the changed Kafka sources stop; their groups keep their offsets"
        return {name: note for name, fixed in before.items() if fixed != after.get(name)}


def _consumer_groups(template: Template) -> dict[str, tuple[str, bool]]:
    """Each one's topic, and whether flowless chose its name."""
    described, found = description_of(template), {}
    stack = described["service"], described["stage"]
    for fixed in _mappings(template).values():
        for config in filter(None, map(fixed.get, _CONFIGS)) if isinstance(fixed["Topics"], list) else ():
            group, topic = str(config.get("ConsumerGroupId")), str(fixed["Topics"][0])
            found[group] = (
                topic,
                any(group == names.consumer_group(*stack, it, topic) for it in described["flows"]),
            )
    return found


def _mappings(template: Template) -> dict[str, dict[str, Any]]:
    return {
        name: {key: it["Properties"].get(key) for key in _FIXED}
        for name, it in template["Resources"].items()
        if it["Type"] == "AWS::Lambda::EventSourceMapping" and "Topics" in it["Properties"]
    }
