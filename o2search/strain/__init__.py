"""Strain files: finding, describing, reading and writing them."""
