"""What happened, and its safe keeping. No rules and no numerics live here."""
