"""Every way in or out of the twin. No dam rules live here."""
