"""chirpnet: a small network on filter-bank energies, run along the stream, one detector at a time."""

from o2search.models.chirpnet.model import ChirpNet

__all__ = ["ChirpNet"]
