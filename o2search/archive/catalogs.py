"""Published events: three built-in catalogs, and any other that GWOSC holds."""

import csv
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from importlib import resources
from typing import Any

from igwn_segments import segment, segmentlist

from o2search.archive.cache import cached
from o2search.errors import O2SearchError
from o2search.workdir import Workdir

BUILTIN_CATALOGS = ("GWTC-1-confident", "GWTC-1-marginal", "IAS-O2")


@dataclass(frozen=True)
class CatalogEvent:
    """One version of an event. Masses are in detector-frame solar masses; what is not known is None."""

    name: str
    version: int
    catalog: str
    gps: float
    mass1: float | None = None
    mass2: float | None = None
    chirp_mass: float | None = None
    snr: float | None = None
    far_per_year: float | None = None


def load_catalog(name: str, workdir: Workdir) -> list[CatalogEvent]:
    """A catalog's events in time order, each in its newest version. The name's case does not matter."""
    name = name.strip()
    if builtin := _spelling_among(BUILTIN_CATALOGS, name):
        return _read_builtin(builtin)
    rows = cached(workdir, f"catalog-{name.lower()}", lambda: [asdict(e) for e in _download_catalog(name)])
    return [CatalogEvent(**row) for row in rows]


def event_time(workdir: Workdir, seconds: int) -> segmentlist:
    """Whole seconds that reach at least so far either side of each event in the built-in catalogs."""
    times = (round(event.gps) for name in BUILTIN_CATALOGS for event in load_catalog(name, workdir))
    return segmentlist(segment(gps - seconds - 1, gps + seconds + 1) for gps in times).coalesce()


def find_event(name: str, workdir: Workdir) -> CatalogEvent:
    """An event from the built-in catalogs, else from GWOSC. ``GW170817-v2`` asks for one version."""
    parts = re.fullmatch(r"([\w.]+)(?:-v(\d+))?", name.strip(), re.IGNORECASE)
    if not parts:
        raise O2SearchError(f"{name!r} is not an event name, such as GW170814")
    builtin = [event for catalog in BUILTIN_CATALOGS for event in _read_builtin(catalog)]
    wanted, version = parts[1], int(parts[2]) if parts[2] else None
    if event := _pick_event(builtin, wanted, version):
        return event
    key = f"event-{parts[0].lower()}"
    try:
        return CatalogEvent(**cached(workdir, key, lambda: asdict(_download_event(wanted, version))))
    except O2SearchError as error:
        raise O2SearchError(f"{name} is not in the built-in catalogs; {error}") from error


def _spelling_among(names: Iterable[str], wanted: str) -> str | None:
    return next((name for name in names if name.lower() == wanted.lower()), None)


def _read_builtin(catalog: str) -> list[CatalogEvent]:
    text = resources.files("o2search.archive").joinpath("data", f"{catalog}.csv").read_text("utf-8")
    events = []
    for row in csv.DictReader(line for line in text.splitlines() if not line.startswith("#")):
        name, version = row.pop("name"), int(row.pop("version"))
        numbers = {column: float(value) for column, value in row.items() if value}
        events.append(CatalogEvent(name, version, catalog, **numbers))
    return events


def _newest_versions(events: Iterable[CatalogEvent]) -> list[CatalogEvent]:
    newest = {event.name: event for event in sorted(events, key=lambda event: event.version)}
    return sorted(newest.values(), key=lambda event: event.gps)


def _pick_event(events: list[CatalogEvent], name: str, version: int | None) -> CatalogEvent | None:
    """The event of that name, which may lack its GW prefix or, if it stays unique, its time of day."""
    events = _newest_versions(event for event in events if version in (None, event.version))
    spellings = (name.upper(), f"GW{name.upper()}")
    matches = [event for event in events if event.name.upper() in spellings] or [
        event for event in events if event.name.upper().partition("_")[0] in spellings
    ]
    if len(matches) > 1:
        raise O2SearchError(f"{name!r} could be any of {', '.join(event.name for event in matches)}")
    return matches[0] if matches else None


def _download_catalog(name: str) -> list[CatalogEvent]:
    from o2search.archive import client  # imports gwosc and requests, which built-in catalogs do without

    try:
        names = client.catalog_names()
    except O2SearchError as error:
        raise O2SearchError(
            f"catalog {name!r} is neither cached nor built in ({', '.join(BUILTIN_CATALOGS)}); {error}"
        ) from error
    catalog = _spelling_among(names, name)
    if catalog is None:
        choices = ", ".join(sorted({*BUILTIN_CATALOGS, *names}))
        raise O2SearchError(f"there is no catalog named {name!r}; choose from {choices}")
    events = _newest_versions(client.event_versions(_event_from_record, catalog=catalog))
    if not events:
        raise O2SearchError(f"GWOSC lists no events in catalog {catalog}")
    return events


def _download_event(name: str, version: int | None) -> CatalogEvent:
    from o2search.archive import client

    # Without its prefix the name has no letters whose case the server could mind.
    events = client.event_versions(_event_from_record, name=re.sub(r"^[A-Za-z]+(?=\d)", "", name))
    event = _pick_event(events, name, version)
    if event is None:
        label = name if version is None else f"{name}-v{version}"
        raise O2SearchError(f"there is no event named {label!r} in the built-in catalogs or at GWOSC")
    return event


def _event_from_record(record: dict[str, Any]) -> CatalogEvent:
    best = {parameter["name"]: parameter.get("best") for parameter in record.get("default_parameters") or ()}

    def detector_frame(mass: str) -> float | None:
        if best.get(mass) is not None:
            return best[mass]
        source_mass, redshift = best.get(f"{mass}_source"), best.get("redshift")
        return None if source_mass is None or redshift is None else round(source_mass * (1 + redshift), 3)

    return CatalogEvent(
        name=str(record["name"]),
        version=int(record["version"]),
        catalog=record["catalog"],
        gps=float(record["gps"]),
        mass1=detector_frame("mass_1"),
        mass2=detector_frame("mass_2"),
        chirp_mass=detector_frame("chirp_mass"),
        snr=best.get("network_matched_filter_snr"),
        far_per_year=best.get("far"),
    )
