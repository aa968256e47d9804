"""Telling people about alarms."""
