"""Everything that a user can ask for, defined once for the CLI, HTTP, websocket and client."""
