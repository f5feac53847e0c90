"""PostgreSQL and SQLite."""

DEFINITIONS = {
    ("block", "sql"): "sql",
    ("connector", "database"): "connector",
}
