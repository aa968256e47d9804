"""The demo dam. Its readings are simulated."""
