"""Every kind of event, and the values that events hold."""
