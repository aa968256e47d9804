"""The `damtwin` command."""
