"""Search LIGO/Virgo O2 open data for mergers with neural networks."""

__version__ = "0.1.0"
