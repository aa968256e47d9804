"""Random modulus fields, and which parts of the dam they show to matter."""
