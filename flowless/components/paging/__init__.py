"""Paging through an API, with a cursor that lasts between runs."""

DEFINITIONS = {
    ("block", "paginate"): "paginate",
}
