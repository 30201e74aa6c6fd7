"""The unit of work: what is left to do in one cell of the GPS grid, for every search."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from igwn_segments import segment, segmentlist

from o2search.dsp.conditioning import BLOCK, CONTEXT
from o2search.errors import O2SearchError
from o2search.models.registry import model_class
from o2search.models.stored import model_hash, read_card
from o2search.records import Search
from o2search.search.plan import CHUNK, pieces
from o2search.segments import overlap
from o2search.strain.source import StrainSource
from o2search.strain.stretches import Stretch

MOST_SLIDES = 20_000


@dataclass(frozen=True)
class Searcher:
    """A search, and where its weights are."""

    search: Search
    folder: Path
    sample_rate: int

    @classmethod
    def at(cls, folder: Path) -> "Searcher":
        card = read_card(folder)
        model = model_class(card["model"])
        search = Search(
            model=model.name,
            mass=card["mass"],
            pair=card["pair"],
            model_hash=model_hash(folder),
            weights=folder.name,
            threshold=card["thresholds"]["default"],
            mass_range=model.mass_ranges[card["mass"]],
            time_window=model.time_window,
            simulated_noise=card["training"]["noise"] == "simulated",
        )
        return cls(search, folder, card["settings"]["sample_rate"])


@dataclass(frozen=True)
class Todo:
    """The time that one search has yet to scan and to slide. ``slides`` is None for the model's default."""

    searcher: Searcher
    scan: segmentlist
    slide: segmentlist
    slides: int | None
    times: tuple[float, ...] = ()  # to be scored however weak


@dataclass(frozen=True)
class Job:
    """One search on one piece."""

    todo: Todo
    piece: segment
    stretches: tuple[int, ...]  # positions in the chunk's list, one for each detector


@dataclass
class Chunk:
    start: int
    stretches: list[Stretch] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """Of work, summed over searches."""
        return sum(abs(job.todo.scan | job.todo.slide) for job in self.jobs)


def check_slides(slides: int | None) -> None:
    if slides is not None and not 0 <= slides <= MOST_SLIDES:
        raise O2SearchError(f"the number of slides must be from 0 to {MOST_SLIDES}, not {slides}")


def plan_chunks(sources: Sequence[StrainSource], todos: Sequence[Todo]) -> list[Chunk]:
    chunks: dict[int, Chunk] = {}
    for todo in todos:
        fine_enough = [source for source in sources if source.sample_rate >= todo.searcher.sample_rate]
        default = model_class(todo.searcher.search.model).default_slides
        for piece in pieces(fine_enough, todo.searcher.search.pair):
            span = segment(piece.start, piece.end)
            slides = todo.slides
            if slides is None:
                slides = MOST_SLIDES if default and piece.coincident_seconds <= BLOCK else default
            times = tuple(time for time in todo.times if time in span)
            to_slide = overlap(todo.slide, span) if slides else segmentlist()
            here = Todo(todo.searcher, overlap(todo.scan, span), to_slide, slides, times)
            if here.scan or here.slide or times:
                cell = piece.start // CHUNK * CHUNK
                chunk = chunks.setdefault(cell, Chunk(cell))
                chunk.jobs.append(
                    Job(here, span, tuple(_place(chunk, stretch) for stretch in piece.stretches))
                )
    return [chunks[cell] for cell in sorted(chunks)]


def _place(chunk: Chunk, stretch: Stretch) -> int:
    """Searches that use the same strain share it, so it is read and whitened once."""
    near = stretch.clip(chunk.start - CONTEXT, chunk.start + CHUNK + CONTEXT)
    for position, other in enumerate(chunk.stretches):
        if list(map(id, other.sources)) == list(map(id, near.sources)):
            return position
    chunk.stretches.append(near)
    return len(chunk.stretches) - 1
