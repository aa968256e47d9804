"""Behaviour models: what a sensor should read under given loads, and what departs from it."""
