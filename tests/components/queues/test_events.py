"""publish-event and its subscribers."""

import pytest

EVENTS = """
    flows:
      - name: publisher
        process: [{type: publish-event, subject: '"placed"', value: '{"order": body}'}]
      - name: mailer
        source: {type: events, settings: {subject: placed}}
        process: [{type: fail, kind: intermittent}]
      - name: ledger
        workers: WORKERS
        source: {type: events, settings: {subject: placed}}
        process: [{type: set-variable, settings: {name: booked, value: "true"}}]
"""


@pytest.mark.parametrize(
    ("workers", "body"), [(8, 1), (1, 1), (8, "x" * 300_000)], ids=["plain", "ordered", "large"]
)
def test_each_subscriber_gets_an_event_and_fails_alone(make, workers, body):
    world = make(EVENTS.replace("WORKERS", str(workers)))
    assert world.run("publisher", body, {"a": 1}).message.body == body
    world.settle()
    assert world.inputs_of("ledger") == [{"order": body}]
    assert world.runs_of("ledger")[0].message.vars == {"a": 1, "booked": True}
    assert [(letter.subject, letter.attempts) for letter in world.dead_letters()] == [("placed/mailer", 5)]


def test_subscribers_that_call_one_flow_do_not_pass_for_one_another(make):
    world = make("""
        flows:
          - {name: publisher, process: [{type: publish-event, subject: '"placed"'}]}
          - {name: a, source: {type: events, settings: {subject: placed}}, process: [{type: flow-ref, flow: audit}]}
          - {name: b, source: {type: events, settings: {subject: placed}}, process: [{type: flow-ref, flow: audit}]}
          - {name: audit, process: [{type: queue-dispatch, subject: '"trail"'}]}
          - {name: trail, source: {type: queue, settings: {subject: trail}}, process: []}
    """)
    world.run("publisher", 1)
    world.settle()
    assert world.inputs_of("trail") == [1, 1]
