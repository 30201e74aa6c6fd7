"""Detectors and the pairs they form."""

import re

from o2search.errors import O2SearchError

# A pair is always spelled, and its channels ordered, as in the ResNet-50 paper: L1-H1, L1-V1, H1-V1.
IFOS = ("L1", "H1", "V1")
PAIRS = ("L1-H1", "L1-V1", "H1-V1")
LIGHT_TRAVEL_TIME = {"L1-H1": 0.01002, "L1-V1": 0.02645, "H1-V1": 0.02729}


def parse_pair(text: str) -> str:
    """The one spelling of a pair or single detector: ``h1l1`` and ``H1-L1`` give ``L1-H1``."""
    letters = re.sub(r"[-_,+:/\s1]", "", text.upper())
    ifos = [ifo for ifo in IFOS if ifo[0] in letters]
    if not 1 <= len(ifos) == len(letters) <= 2:
        raise O2SearchError(f"{text!r} is not a detector pair; use {', '.join(PAIRS)} or one detector")
    return "-".join(ifos)


def ifos_of(pair: str) -> tuple[str, ...]:
    return tuple(pair.split("-"))
