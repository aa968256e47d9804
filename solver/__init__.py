"""Arrays in, arrays out: no events, clock, network or database."""
