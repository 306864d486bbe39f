"""The problems that are timed, and their problem files."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

Offset = tuple[int, ...]
Taps = dict[Offset, float]

# The peers reach their speed at once, so a share of the steps times them as well as all would.
PEER_SHARE = 5


@dataclass(frozen=True)
class Case:
    """With `L(u) = sum(weight * u[offset])`, an update of one `kind`.

    `heat` is `u' = L(u)`, `wave` is `u' = 2u - prev + c * L(u)`, and `coupled` is
    `u' = L(u) + (v - u) / 20` with the same for `v`.
    """

    shape: tuple[int, ...]
    steps: int
    taps: Taps
    kind: str = "heat"
    precision: str = "f64"
    periodic: bool = False
    # One hot cell, whose tails pass through the subnormal numbers.
    spike: bool = False

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def radius(self) -> int:
        return max(abs(distance) for offset in self.taps for distance in offset)

    def laplacian(self, read: Callable[[Offset], str], suffix: str = "") -> str:
        """The sum of the taps as a person writes it, with equal weights factored out."""
        groups: dict[float, list[str]] = {}
        for offset, weight in self.taps.items():
            groups.setdefault(weight, []).append(read(offset))
        return " + ".join(f"{w!r}{suffix} * ({' + '.join(reads)})" for w, reads in groups.items())

    def problem_file(self) -> str:
        indices = "ijk"[: len(self.shape)]
        bump = f"exp(-40 * ({' + '.join(f'({i}/n{i} - 0.5)^2' for i in indices)}))"
        spike = " * ".join(f"max(0, 1 - abs({i} - floor(n{i} / 2)))" for i in indices)
        ripple = " + ".join(map("{}/{}".format, indices, [3, 5.1, 7.3]))
        of_u = self.laplacian(lambda offset: f"u{list(offset)}")
        of_v = self.laplacian(lambda offset: f"v{list(offset)}")
        fields = {
            "heat": [("u", spike if self.spike else f"1 + {bump}", of_u)],
            "wave": [
                ("u", f"sin({ripple}) + {bump}", f"2*u - prev.u + c * ({of_u})"),
                ("c", "0.02 + 0.03 * floor(4 * i / ni)", ""),
            ],
            "coupled": [
                ("u", f"1 + {bump}", f"{of_u} + (v - u) / 20"),
                ("v", f"2 - {bump}", f"{of_v} + (u - v) / 20"),
            ],
        }
        text = f'shape = {list(self.shape)}\nsteps = {self.steps}\nprecision = "{self.precision}"\n'
        text += 'boundary = "periodic"\n' if self.periodic else ""
        for name, initial, update in fields[self.kind]:
            text += f'[[field]]\nname = "{name}"\ninitial = "{initial}"\n'
            text += f'update = "{update}"\n' if update else ""
        return text


def star(axes: int, centre: float, *arms: float) -> Taps:
    taps = {(0,) * axes: centre}
    for distance, weight in enumerate(arms, start=1):
        for axis in range(axes):
            for sign in (-1, 1):
                taps[tuple(sign * distance * (a == axis) for a in range(axes))] = weight
    return taps


def box(axes: int) -> Taps:
    offsets = itertools.product((-1, 0, 1), repeat=axes)
    return {offset: 0.5 ** (axes + sum(map(abs, offset))) for offset in offsets}


def swept(shape: tuple[int, ...], taps: Taps | None = None, **options: str | bool) -> Case:
    """At least 1,000 steps, and about 2e9 cell updates on a small grid."""
    steps = 1000 * max(1, round(2e6 / math.prod(shape)))
    return Case(shape, steps, taps or HEAT[len(shape)], **options)  # type: ignore[arg-type]


HEAT = {1: star(1, 0.5, 0.25), 2: star(2, 0.2, 0.2), 3: star(3, 0.4, 0.1)}
SKEW: Taps = {(0, 0): 0.3, (-1, 0): 0.2, (0, -1): 0.15, (0, 1): 0.1, (1, 1): 0.13, (-2, -1): 0.12}
ORDER_8 = (8 / 5, -1 / 5, 8 / 315, -1 / 560)
ACOUSTIC = star(3, -3 * 205 / 72, *ORDER_8)

HEADLINE = {
    "heat-4096": Case((4096, 4096), 500, HEAT[2]),
    "heat-256": Case((256, 256, 256), 300, HEAT[3]),
    "skew-4096": Case((4096, 4096), 500, SKEW),
    "heat-512": Case((512, 512), 20000, HEAT[2]),
    "acoustic-256": Case((256, 256, 256), 240, ACOUSTIC, "wave"),
    "acoustic-256-f32": Case((256, 256, 256), 240, ACOUSTIC, "wave", "f32"),
}

SHAPES = [
    *[(1000,), (100_003,), (10_000_019,)],
    *[(64, 64), (101, 127), (256, 256), (509, 1021), (3001, 2003), (16384, 16384)],
    *[(100_000, 5), (20_000, 37), (5, 100_000)],
    *[(16, 16, 16), (61, 67, 71), (300, 300, 4), (300, 4, 300), (4, 300, 300)],
]
SWEEP = {"x".join(map(str, shape)): swept(shape) for shape in SHAPES} | {
    "box-2d": swept((700, 700), box(2)),
    "box-3d": swept((90, 90, 90), box(3)),
    "order-8-wave-2d": swept((600, 600), star(2, -2 * 205 / 72, *ORDER_8), kind="wave"),
    "wave-2d": swept((300, 300), star(2, -4, 1), kind="wave"),
    "wave-3d": swept((100, 100, 100), star(3, -6, 1), kind="wave"),
    "coupled": swept((600, 600), kind="coupled"),
    "f32-small": swept((200, 200), precision="f32"),
    "f32": swept((1500, 1500), precision="f32"),
    "periodic-2d": swept((300, 300), periodic=True),
    "periodic-3d": swept((70, 70, 70), periodic=True),
    "subnormal": swept((1500, 1500), spike=True),
    "short-heat": Case((1500, 1500), 20, HEAT[2]),
    "short-heat-3d": Case((130, 130, 130), 20, HEAT[3]),
    "short-wave": Case((1500, 1500), 20, star(2, -4, 1), "wave"),
    "short-acoustic": Case((130, 130, 130), 20, ACOUSTIC, "wave"),
}
