"""What is known about a dam apart from its readings, as a fold over its events."""
