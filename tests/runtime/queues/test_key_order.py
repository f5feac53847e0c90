"""A map keeps the order of its keys wherever it is stored, since XML and CSV depend on it."""

import pytest

ORDER = '{"order": {"zone": 1, "amount": 2}}'
FLOWS = """
flows:
  - name: first
    source: {type: queue, settings: {subject: first}}
    process: [{type: set-payload, value: '%s'}, %s, {type: queue-dispatch, subject: last}]
  - name: last
    source: {type: queue, settings: {subject: last}}
    process: [{type: log, message: toXml(body)}]
"""
ON_THE_WAY = {
    "a queue": "{type: log}",
    "a wait": "{type: retry, initialDelay: 10m, maxDelay: 10m, process: [{type: if, condition: vars.attempt == 1, then: [{type: fail, kind: intermittent}]}]}",
    "an object": "{type: object-write, key: '\"k\"'}, {type: object-read, key: '\"k\"'}",
    "a group": "{type: split, items: '[body]'}, {type: aggregate}, {type: set-payload, value: 'body[0]'}",
}


@pytest.mark.parametrize("way", ON_THE_WAY)
def test_xml_is_the_same_after(make, way):
    world = make(FLOWS % (ORDER, ON_THE_WAY[way]), frozen=True)
    world.put("first", "{}")
    world.settle()
    assert "<order><zone>1</zone><amount>2</amount></order>" in "".join(world.lines)
