"""Work that solves or trains. It runs outside the server's process."""
