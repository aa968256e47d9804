"""Pure rules: each checks a command against the twin and returns the events to record."""
