"""Meshes: their type, their generators, and the files that users bring."""
