"""Training: recipes, examples, the fitting loop and thresholds."""
