"""What a guard promises, and what it finds."""

import dataclasses
import json
from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class Guarantee:
    """A covered value that changes by more than 2**-bits of its field's scale is caught or fades.

    Below 10 bits it does not vouch for a result by itself.
    """

    bits: int
    coverage: float
    """The share of cells and steps on which the bits hold."""
    lookahead: int
    """The most steps between two checks."""
    _words: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self._words


@dataclass(frozen=True)
class Detection:
    """A fault, as far as the checks can place it."""

    window: range
    field: str
    region: tuple[range, ...]
    error: float
    threshold: float
    evidence: str
    host: str
    repaired: bool
    _words: str

    def __str__(self) -> str:
        return self._words


@dataclass(frozen=True)
class WidenedTripwire:
    """A tripwire that was widened because a replay reproduced a residual above it."""

    field: str
    factor: float
    """Its present width divided by its initial width."""
    sensitivity: float
    """The largest change that now passes it, relative to the field's scale."""
    _description: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self._description


@dataclass(frozen=True)
class Report:
    """What happened in a run."""

    steps: int
    """The step of the last state that passed."""
    windows: int
    detections: tuple[Detection, ...]
    rollbacks: int
    """How often a window was run again because of a fault."""
    replays: int
    """How often a window was run again only to settle a suspicion."""
    widened_tripwire: WidenedTripwire | None = None
    """The least sensitive tripwire, if any has widened."""


class Verdict(Enum):
    """The result of `Guard.check`."""

    CLEAN = "clean"
    SUSPECT = "suspect"
    """Only a replay can tell whether there is a fault: `restore`, and repeat the steps."""
    CORRUPT = "corrupt"


AS_THEY_ARE = ("field", "error", "threshold", "evidence", "host", "repaired")


def read_report(text: str, in_words: list[str], tripwire_description: str | None) -> Report:
    report = json.loads(text)
    detections = (
        Detection(
            window=range(*found["window"]),
            region=tuple(range(*cells) for cells in found["region"]),
            _words=words,
            **{key: found[key] for key in AS_THEY_ARE},
        )
        for found, words in zip(report["detections"], in_words, strict=True)
    )
    counts = {key: report[key] for key in ("steps", "windows", "rollbacks", "replays")}
    tripwire = None
    if tripwire_description:
        tripwire = WidenedTripwire(**report["widened_tripwire"], _description=tripwire_description)
    return Report(detections=tuple(detections), widened_tripwire=tripwire, **counts)
