"""The sources and blocks that pass messages between flows, through queues and topics."""

DEFINITIONS = {
    ("block", "publish-event"): "publish_event",
    ("block", "queue-dispatch"): "queue_dispatch",
    ("source", "events"): "events_source",
    ("source", "queue"): "queue_source",
}
EXPORTS = ("plan", "queue_source.Batch")
