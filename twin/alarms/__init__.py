"""Alarms: the rules that ring them, their life cycle, and their history."""
