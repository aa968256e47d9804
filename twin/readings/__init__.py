"""From stored rows to the values that people see."""
