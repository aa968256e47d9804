"""Stored predictors at work: expected values for queries and for the rules."""
