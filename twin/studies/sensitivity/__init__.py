"""The sensitivity study: running it, reading its surrogates, and drawing its maps."""
