"""The dam's shape and materials, as described in `dam.toml` and recorded in the log.

Axes are x downstream, y along the dam and z elevation; lengths are in metres.
"""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from damtwin.events.catalog.base import DAM, Name, Value

CONCRETE = "concrete"
ROCK = "rock"
"""A material of this name puts a generated dam on a foundation; without it the base is rigid."""


def _within(low: float, high: float, remedy: str) -> AfterValidator:
    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"{value:g} is not between {low:g} and {high:g}. {remedy}")
        return value

    return AfterValidator(check)


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError(f"{pair[0]:g} is not below {pair[1]:g}. Give the lower bound first.")
    return pair


def _dam_sized(outline: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    xs, zs = zip(*outline, strict=True)
    width, height = max(xs) - min(xs), max(zs) - min(zs)
    if not (0 < height <= 500 and 0 < width <= 50 * height):
        raise ValueError(
            f"The outline is {width:g} wide and {height:g} high, which no dam is. "
            "Give its corners as [x, z] in metres."
        )
    return outline


def _distinct(names: list[str]) -> None:
    for name in names:
        if name == DAM or names.count(name) > 1:
            raise ValueError(f"The block name {name!r} is taken. Give each block its own name.")


Length = Annotated[float, _within(0.01, 5000, "Give a length in metres.")]
Modulus = Annotated[float, _within(0.001, 1000, "Give the modulus in GPa, such as 30.")]
Range = Annotated[tuple[float, float], AfterValidator(_ascending)]
Outline = Annotated[
    tuple[tuple[float, float], ...], Field(min_length=3, max_length=500), AfterValidator(_dam_sized)
]
Plane = Literal["stress", "strain"]
Elevation = Annotated[float, _within(-1000, 10_000, "Give an elevation in metres.")]
Share = Annotated[float, _within(0, 1, "Give a share, such as 0.5 for half.")]
Permeability = Annotated[float, _within(1e-16, 1, "Give it in m/s.")]
Friction = Annotated[float, _within(5, 80, "Give an angle in degrees, not its tangent.")]
Cohesion = Annotated[float, _within(0, 10_000, "Give it in kPa.")]
LoadCase = Literal["usual", "unusual", "extreme"]


class Material(Value):
    """The isotropic material of one zone."""

    modulus_gpa: Modulus
    poisson: Annotated[float, _within(0, 0.49, "Concrete has about 0.2.")] = 0.2
    density: Annotated[float, _within(0, 25_000, "Give the density in kg/m3.")] = 2400
    modulus_bounds_gpa: Annotated[tuple[Modulus, Modulus], AfterValidator(_ascending)] | None = None
    """Makes the zone a subject of inversion."""
    expansion: Annotated[float, _within(0, 1e-3, "Give it per kelvin, such as 1e-5.")] = 1e-5
    conductivity: Annotated[float, _within(0.01, 500, "Give it in W/(m K), such as 2.")] = 2
    heat_capacity: Annotated[float, _within(100, 5000, "Give it in J/(kg K), such as 900.")] = 900
    permeability: Permeability | None = None
    """In m/s. Left out, it is 1e-7 for rock and 1e-10 for anything else."""
    foundation: bool = False
    """Marks a zone of a user's mesh as rock, whatever it is called."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if 0 < self.density < 100:
            raise ValueError(f"A density of {self.density:g} is too low. Give kg/m3, such as 2400.")
        low, high = self.modulus_bounds_gpa or (self.modulus_gpa, self.modulus_gpa)
        if not low <= self.modulus_gpa <= high:
            raise ValueError(
                f"modulus_gpa is {self.modulus_gpa:g}, outside modulus_bounds_gpa "
                f"[{low:g}, {high:g}]. Widen the bounds or change the modulus."
            )
        return self


class Foundation(Value):
    """How much rock is modelled. Left out, each distance is 1.5 times the dam's height."""

    reach: Length | None = None
    depth: Length | None = None
    massless: bool = True
    """The rock has settled under its own weight, and a block of it has no true modes of its own."""


class Zone(Value):
    """Gives the material `name` to the elements of zone `within` whose centres lie in a box."""

    name: Name
    within: Name | None = None
    """Left out, it is the dam's body."""
    x: Range | None = None
    y: Range | None = None
    z: Range | None = None
    blocks: tuple[Name, ...] = ()


class Generated(Value):
    """What the generated geometries share."""

    foundation: Foundation | None = None
    zones: Annotated[tuple[Zone, ...], Field(max_length=200)] = ()
    refinement: Annotated[float, _within(0.25, 4, "2 halves the elements' size.")] = 1


class SectionGeometry(Generated):
    """A cross-section, one metre thick."""

    kind: Literal["section"] = "section"
    outline: Outline
    plane: Plane = "strain"


class Block(Value):
    """A monolith of a gravity dam. On a bank, its `base` elevation is above the outline's."""

    name: Name
    length: Length
    base: float | None = None


class GravityGeometry(Generated):
    """A straight row of blocks with one cross-section, from y = `start` towards +y."""

    kind: Literal["gravity"] = "gravity"
    outline: Outline
    blocks: Annotated[tuple[Block, ...], Field(min_length=1, max_length=200)]
    start: float = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        _distinct([block.name for block in self.blocks])
        return self


class ArchGeometry(Generated):
    """Circular arches in a trapezoidal valley, described by their mid-surface."""

    kind: Literal["arch"] = "arch"
    crest_elevation: float
    height: Length
    crest_length: Length
    crest_radius: Length
    crest_thickness: Length
    base_thickness: Length
    base_length: Length | None = None
    """Left out, it is a third of the crest's length."""
    base_radius: Length | None = None
    """Left out, it is the crest's radius."""
    overhang: float = 0
    bulge: float = 0
    base_offset: float = 0
    crown: tuple[float, float] = (0, 0)
    blocks: Annotated[tuple[Name, ...], Field(max_length=200)] = ()
    divisions: (
        tuple[
            Annotated[int, Field(ge=1, le=8)],
            Annotated[int, Field(ge=2, le=200)],
            Annotated[int, Field(ge=1, le=100)],
        ]
        | None
    ) = None
    """Bricks across, along and up. Left out: 2, at least 20 with as many in each block, and 8."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _distinct(list(self.blocks))
        return self


class MeshGeometry(Value):
    """A user's mesh, with element sets named like the materials and the sections."""

    kind: Literal["mesh"] = "mesh"
    file: Annotated[str, Field(min_length=1, max_length=1000)]
    fixed: Name
    upstream: Name
    held_x: Name | None = None
    held_y: Name | None = None
    """Nodes on rollers, which cannot move along the model's x, or its y."""
    downstream: Name | None = None
    crest: Name | None = None
    base: Name | None = None
    reservoir_bed: Name | None = None
    tailwater_bed: Name | None = None
    sections: Annotated[tuple[Name, ...], Field(max_length=1000)] = ()
    """Sections besides those that the sensors name."""
    plane: Plane | None = None
    """Left out, Abaqus's CPS elements are in plane stress, and all others in plane strain."""
    unit: Literal["m", "cm", "mm", "ft", "in"] | None = None
    up: Literal["x", "y", "z"] | None = None
    digest: str | None = None
    """The hash under which the log keeps the file; `damtwin apply` fills it in."""


Geometry = Annotated[
    SectionGeometry | GravityGeometry | ArchGeometry | MeshGeometry, Field(discriminator="kind")
]


class Drains(Value):
    """A line of drains `distance` m from the heel, which discharge at the elevation `gallery`."""

    distance: Length
    effectiveness: Share
    """The share of the head above their outlet that they take away."""
    depth: Length | None = None
    """Below the base. Left out, it is a quarter of the dam's height."""
    gallery: Elevation | None = None


class Curtain(Value):
    """A grout curtain `distance` m from the heel, to `depth` m below it."""

    distance: Annotated[float, _within(0, 5000, "Give a length in metres.")]
    depth: Length
    thickness: Length
    permeability: Permeability


class StandingLoads(Value):
    """What acts on the model in every scenario, besides the reservoir and the dam's weight."""

    uplift: bool = False
    silt_level: Elevation | None = None
    silt_weight_kn_m3: Annotated[float, _within(0, 30, "Give the submerged weight.")] = 9
    silt_ratio: Share = 0.4


class Criterion(Value):
    """What a class of load case must meet. The resultant lies in the `middle` share of the base."""

    source: Name
    sliding_factor: Annotated[float, _within(1, 20, "Give a factor of safety.")]
    middle: Annotated[float, _within(0.01, 1, "The middle third is 0.333.")]
    compression_mpa: Annotated[float, _within(0.01, 500, "Give it in MPa.")] | None = None


class Base(Value):
    """The strength of the plane that a section stands on, and the section's `outline`."""

    friction_degrees: Friction | None = None
    cohesion_kpa: Cohesion | None = None
    outline: Outline | None = None


class Stability(Base):
    """What holds for all gravity sections, unless `sections` says otherwise."""

    sections: Annotated[dict[Name, Base], Field(max_length=1000)] = {}
    criteria: dict[LoadCase, Criterion] = {}


class Conditions(Value):
    """What a scenario starts from. Changing it leaves the identified moduli in force."""

    loads: StandingLoads = StandingLoads()
    drains: Drains | None = None
    curtain: Curtain | None = None
    stability: Stability = Stability()


class Structure(Conditions):
    """A geometry, the material of each of its zones, and the conditions that it stands in."""

    geometry: Geometry
    materials: dict[Name, Material]

    @property
    def body(self) -> str:
        """Return the zone of a generated dam's body: `concrete`, or the one material left over."""
        return CONCRETE if CONCRETE in self.materials else next(iter(self._unplaced()), CONCRETE)

    def _unplaced(self) -> list[str]:
        zones = self.geometry.zones if isinstance(self.geometry, Generated) else ()
        placed = {ROCK, *(zone.name for zone in zones)}
        return [name for name in self.materials if name not in placed]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.materials:
            raise ValueError("A geometry needs a material. Add [materials.concrete].")
        if not isinstance(self.geometry, Generated):
            return self
        zones = self.geometry.zones
        needed = [self.body, *(name for zone in zones for name in (zone.name, zone.within) if name)]
        for name in needed + [ROCK] * bool(self.geometry.foundation):
            if name not in self.materials:
                raise ValueError(
                    f"The geometry needs the material {name!r}. Add [materials.{name}]."
                )
        for name in self._unplaced():
            if name != self.body:
                raise ValueError(
                    f"The material {name!r} is used nowhere. Call it {ROCK!r} if it is the "
                    f'foundation, or place it with [[geometry.zones]] and name = "{name}".'
                )
        return self
