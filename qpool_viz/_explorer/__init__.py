"""See a pool: `trace`, `compare`, the explorer, the atlas, and their pictures."""
