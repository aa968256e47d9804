"""Rigid-body stability of gravity sections, per metre along the dam."""
