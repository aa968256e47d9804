"""Data files, as people and loggers save them, read into batches of readings."""
