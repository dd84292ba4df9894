"""A user's own runs, from a TOML file. docs/recipes.toml is an example."""

import difflib
import hashlib
import json
import os
import tomllib
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from ensemblelab.errors import InputError, listed
from ensemblelab.training.profiles import repeated
from ensemblelab.training.recipes import PAPER_EPOCHS, PAPER_IMAGES, Architecture, Recipe, Sample, Schedule

Time = Annotated[int, Field(gt=0, lt=PAPER_EPOCHS)]
DEPTHS = {
    "resnet": (8, 20),
    "wide-resnet": (10, 28),
    "googlenet": (4, 22),
    "nin": (9, 9),
    "vgg": (16, 16),
}  # least, default
RATES = {"sgd": 0.1, "nesterov": 0.1, "adam": 1e-3, "muon": 0.02}


class Entry(BaseModel):
    """One [[run]], with the [defaults] filled in."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    name: str = Field(pattern=r"^\w[\w.-]{0,80}$")
    network: str
    arguments: dict[str, Any] = {}
    depth: PositiveInt | None = None
    width: PositiveFloat = 1.0
    stride: PositiveInt = 1
    dropout: float = Field(0.0, ge=0, lt=1)
    residual_gain: float = 1.0
    repeat: PositiveInt = 1
    seed: NonNegativeInt | None = None
    epochs: PositiveInt = 30
    batch: int = Field(128, ge=2)
    images: int = Field(PAPER_IMAGES, ge=2)
    optimiser: Literal["sgd", "nesterov", "adam", "muon"] = "nesterov"
    rate: PositiveFloat | None = None
    adam_rate: PositiveFloat = 0.01
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(5e-4, ge=0)
    clip: PositiveFloat | None = None
    warmup: NonNegativeInt = 100
    drops: list[Time] = []
    hold: Time | None = None
    checkpoints: list[Time] = []
    scales: list[Annotated[float, Field(gt=0, le=1)]] = Field([1.0], min_length=1)
    shift: int = Field(2, ge=0, le=4)
    cutout: NonNegativeInt = 0
    flip: Literal["random", "alternate", "never"] | bool = "random"

    def architecture(self, folder: Path) -> Architecture:
        if self.network not in DEPTHS:
            return self.custom(folder)
        least, default = DEPTHS[self.network]
        depth = self.depth or default
        if depth < least or (least == default != depth) or self.arguments:
            depths = f"a depth of {least}" + ("" if least == default else " or more")
            raise InputError(f"The run {self.name}: {self.network} takes {depths}, and no arguments.")
        family: Any = self.network
        return Architecture(family, depth, self.width, self.stride, self.dropout, self.residual_gain)

    def custom(self, folder: Path) -> Architecture:
        module, _, function = self.network.rpartition(":" if ":" in self.network else ".")
        if not module:
            raise InputError(
                f"The run {self.name}: network is {listed(DEPTHS)} or MODULE:FUNCTION; got {self.network!r}."
            )
        if ours := self.model_fields_set & {"depth", "width", "stride", "dropout", "residual_gain"}:
            raise InputError(f"The run {self.name}: {listed(ours)} is for built-in networks. Put it in arguments.")
        factory, source = self.network, ""
        for file in (parent / f"{module.removesuffix('.py')}.py" for parent in (Path(), folder)):
            if file.is_file():
                factory, source = (
                    f"{os.path.relpath(file)}:{function}",
                    hashlib.sha256(file.read_bytes()).hexdigest()[:16],
                )
        return Architecture(
            "custom", 0, factory=factory, arguments=json.dumps(self.arguments, default=str), source=source
        )

    def recipes(self, folder: Path) -> list[Recipe]:
        plain = {"optimiser", "adam_rate", "momentum", "weight_decay", "clip", "epochs", "batch", "shift", "cutout"}
        recipe = Recipe(
            self.name,
            self.architecture(folder),
            seed=zlib.crc32(self.name.encode()) % 1_000_000 if self.seed is None else self.seed,
            rate=self.rate or RATES[self.optimiser],
            schedule=Schedule(
                tuple(sorted(self.drops)), cosine=not (self.drops or self.hold), warmup=self.warmup, hold=self.hold
            ),
            checkpoints=tuple(self.checkpoints),
            sample=Sample(self.images),
            splits=("validation", "test", "shifted"),
            scales=tuple(self.scales),
            flip=self.flip if isinstance(self.flip, str) else "random" if self.flip else "never",
            **self.model_dump(include=plain),
        )
        return repeated(recipe, self.repeat) if self.repeat > 1 else [recipe]


def unknown_key(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key, known, 1)
    return f"there is no key {key!r}. " + (
        f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(known)}."
    )


def read_recipes(path: Path) -> list[Recipe]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}") from None
    if stray := sorted(set(document) - {"defaults", "run"}):
        raise InputError(f"{path}: {unknown_key(stray[0], ['defaults', 'run'])}")
    defaults, runs, recipes = document.get("defaults", {}), document.get("run"), []
    if not (runs and isinstance(runs, list) and all(isinstance(table, dict) for table in (defaults, *runs))):
        raise InputError(f"{path} needs a [[run]] table for each run, and may have one [defaults] table.")
    for number, run in enumerate(runs, start=1):
        place = f"{path}, run {run.get('name', number)}"
        if stray := sorted(set(defaults | run) - set(Entry.model_fields)):
            raise InputError(f"{place}: {unknown_key(stray[0], list(Entry.model_fields))}")
        try:
            recipes += Entry.model_validate(defaults | run).recipes(path.parent)
        except ValidationError as error:
            raise InputError(f"{place}, {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
    names = [member.casefold() for recipe in recipes for member in recipe.members]
    if twice := sorted({name for name in names if names.count(name) > 1 or name == "library"}):
        raise InputError(f"{path}: the name {listed(twice)} is taken. Give each run its own.")
    return recipes
