"""Identification of moduli from monitoring records."""
