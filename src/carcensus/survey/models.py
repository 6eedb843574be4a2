"""The models of a survey: chosen by its first scan, and the same ever after."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from carcensus.catalogs.catalog import Catalog, load_catalog
from carcensus.catalogs.fleets import FLEETS, fleet_prior
from carcensus.errors import InputError
from carcensus.survey.store import Survey

if TYPE_CHECKING:
    from carcensus.vision.recogniser import Recogniser

MakeRecogniser = Callable[..., "Recogniser"]
_MERGE_ADVICE = "scan into a new survey and `carcensus merge` the two"


class Models:
    """Calling it gives the Recogniser, which is made on first need: a scan with nothing to do makes none."""

    def __init__(
        self, make: MakeRecogniser | None, *, expected: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        self.options = options
        self._make, self._expected = make, expected
        self._recogniser: Recogniser | None = None
        self._lock = threading.Lock()

    def __call__(self) -> "Recogniser":
        with self._lock:
            if self._recogniser is None:
                self._recogniser = self._checked((self._make or _real_recogniser)(**self.options))
            return self._recogniser

    def __getstate__(self) -> dict[str, Any]:
        """A copy sent to another process loads its own networks."""
        return self.__dict__ | {"_recogniser": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_lock": threading.Lock()}

    @classmethod
    def of(
        cls,
        survey: Survey,
        make: MakeRecogniser | None = None,
        *,
        model: str | Path | None = None,
        **options: Any,
    ) -> Self:
        """The models that made `survey`. `model` says where its pack is now, if that has moved."""
        settings = survey.meta["settings"]
        return cls(
            make,
            expected=survey.meta["provenance"],
            quality=settings["quality"],
            model=model or settings["model"],
            catalog=survey.catalog,
            **options,
        )

    def _checked(self, recogniser: "Recogniser") -> "Recogniser":
        found = recogniser.provenance
        differing = [
            name
            for name, was in (self._expected or {}).items()
            if name != "runtime" and found.get(name) != was
        ]
        if differing:
            raise InputError(
                f"the survey was made with other models ({', '.join(differing)} in survey.json): use the "
                f"same --model and release of carcensus, or {_MERGE_ADVICE}"
            )
        return recogniser


def _real_recogniser(**options: Any) -> "Recogniser":
    from carcensus.vision.recogniser import Recogniser

    return Recogniser(**options)


def refuse_conflicts(
    survey: Survey, *, quality: str | None, cropped: bool, catalog: str | Path | None
) -> None:
    """Refuse an option that would make new rows differ in kind from those in the survey."""
    settings = survey.meta["settings"]
    if quality not in (None, settings["quality"]):
        raise InputError(
            f"{survey.location} was scanned with --quality {settings['quality']}: leave the option out, "
            f"or {_MERGE_ADVICE}"
        )
    if cropped and not settings["cropped"]:
        raise InputError(f"{survey.location} was scanned without --cropped: scan the crops into a new survey")
    if catalog is not None and load_catalog(catalog).sha256 != survey.meta["catalog_sha256"]:
        raise InputError(
            f"{survey.location} was scanned with another catalog. To change it with no second scan, run "
            f"`carcensus merge {survey.location} --catalog {catalog} -o NEW`"
        )


def model_setting(model: str | Path | None) -> str | None:
    """A built-in pack's name, or a path that holds from any working folder."""
    return None if model is None else str(Path(model).resolve() if Path(model).exists() else model)


def fleet_setting(fleet: str | Path | None, catalog: Catalog) -> str | None:
    if fleet is None:
        return None
    fleet_prior(catalog, fleet)  # a mistake shows now, not after hours of scanning
    return str(fleet if fleet in FLEETS else Path(fleet).resolve())
