"""The formats in which bodies and files are read and written."""
