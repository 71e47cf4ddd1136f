"""The SQL database of cases: its connection, tables and migrations."""
