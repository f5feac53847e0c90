import flowless
from flowless.runtime.errors import FlowError
from flowless.runtime.queues import slips

FLOWS = """
service: {name: shop}
flows:
  - {name: a, process: [{type: queue-dispatch, subject: '"b"', replyTo: '"c"'}]}
  - name: b
    source: {type: queue, settings: {subject: b}}
    process: [{type: dedupe, key: body, process: [{type: set-payload, value: body + 1}]}]
  - {name: c, source: {type: queue, settings: {subject: c}}, process: [{type: log}]}
"""


def test_a_failed_forward_after_a_final_dedupe_does_not_end_the_route(tmp_path, monkeypatch):
    def fail_once(*args, **options):
        monkeypatch.setattr(slips, "send", send)
        raise FlowError("SQS is down", kind="intermittent")

    send = slips.send
    monkeypatch.setattr(slips, "send", fail_once)
    (tmp_path / "shop.yaml").write_text(FLOWS)
    with flowless.load(tmp_path) as app:
        runs = [(each.flow, each.outcome, each.body) for each in app.invoke("a", 1).runs]
    assert runs == [("b", "error", None), ("b", "ok", 2), ("c", "ok", 2)]
