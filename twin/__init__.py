"""The rules and state of a dam: where events meet numerics."""
