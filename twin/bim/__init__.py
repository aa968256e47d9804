"""The link to a building information model. Only `reading` and `writing` need IfcOpenShell."""
