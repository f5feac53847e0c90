"""What a deploy does to a source's position in its stream, which only Lambda's mapping knows."""

import re
from typing import Any

from flowless.plugin.edits import StoredState, Template


class PositionState(StoredState):
    def losses(self, old: Template, new: Template) -> list[tuple[str, str]]:
        """A mapping that gives way to another on the same stream would skip or repeat records."""
        before, after = _mappings(old), _mappings(new)
        begun = [_stream_of(fixed) for name, fixed in after.items() if before.get(name) != fixed]
        advice = 'a new name for the flow, another "startAt" or another "consumer" begins again at "startAt"'
        return [
            (f"the mapping of {_stream_of(fixed)}", f"holds its position; {advice}")
            for name, fixed in before.items()
            if after.get(name) != fixed and _stream_of(fixed) in begun
        ]

    def outdated(self, old: Template, new: Template) -> dict[str, str]:
        """Lambda cannot change where a mapping starts, and allows a function one mapping for a stream."""
        before, after = _mappings(old), _mappings(new)
        return {
            name: 'first, the sources whose "startAt" has changed stop'
            for name, (arn, start) in before.items()
            if name in after and after[name][0] == arn and after[name][1] != start
        }


def _mappings(template: Template) -> dict[str, tuple[Any, str]]:
    """What Lambda cannot change in each."""
    return {
        name: (it["Properties"]["EventSourceArn"], it["Properties"]["StartingPosition"])
        for name, it in template["Resources"].items()
        if it["Type"] == "AWS::Lambda::EventSourceMapping" and name[:-8].endswith("StreamMapping")
    }


def _stream_of(fixed: tuple[Any, str]) -> str:
    """The same, whether the stream was given by its name, by its ARN or through a consumer."""
    arn = fixed[0].get("Fn::Sub", fixed[0]) if isinstance(fixed[0], dict) else fixed[0]
    found = re.search(r"stream/[\w.-]+(?=/consumer/|$)|table/.*", str(arn))
    return found[0] if found else str(arn)
