"""Simulated noise, glitches and signals."""
