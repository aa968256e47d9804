"""Questions about the twin, answered from a view of it. They change nothing."""
