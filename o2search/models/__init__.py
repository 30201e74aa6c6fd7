"""The networks, their inputs, and how they turn whitened strain into triggers."""
