"""Files in S3, or in a folder for local runs."""

DEFINITIONS = {
    ("block", "file-list"): "file_list",
    ("block", "file-move"): "file_move",
    ("block", "file-read"): "file_read",
    ("block", "file-write"): "file_write",
    ("connector", "file"): "connector",
    ("source", "file"): "source",
}
