"""Questions to the finite-element model: what-ifs, dynamics and fields."""
