"""Files and live sources, parsed into the one command that records readings."""
