"""The blocks that shape a message and steer it through a flow, and logging."""

DEFINITIONS = {
    ("block", "delete-variable"): "delete_variable",
    ("block", "enrich"): "enrich",
    ("block", "fail"): "fail",
    ("block", "filter"): "filter",
    ("block", "flow-ref"): "flow_ref",
    ("block", "foreach"): "foreach",
    ("block", "fork"): "fork",
    ("block", "handle-errors"): "handle_errors",
    ("block", "if"): "if_",
    ("block", "log"): "log",
    ("block", "multi-transform"): "multi_transform",
    ("block", "set-payload"): "set_payload",
    ("block", "set-variable"): "set_variable",
    ("block", "switch"): "switch",
    ("block", "template-resource"): "template_resource",
    ("block", "validate"): "validate",
    ("connector", "logger"): "logger",
}
EXPORTS = (
    "markup_plan",
    "schema_files",
    "schema_plan",
    "schemas",
)
