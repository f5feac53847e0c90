"""Files in S3, or in a folder for local runs."""

DEFINITIONS = {
    ("block", "file-read"): "file_read",
    ("block", "file-write"): "file_write",
    ("connector", "file"): "connector",
    ("source", "file"): "source",
}
