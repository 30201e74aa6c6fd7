"""Signal processing on plain arrays: whitening, gating and filter banks."""
