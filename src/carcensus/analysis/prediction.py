"""Estimate a fact about areas, such as income, from their cars; and measure how well that works."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from carcensus import __version__
from carcensus.analysis import area_table, scoring
from carcensus.analysis.area_model import RECIPES, SAMPLE_SIZE, AreaModel
from carcensus.analysis.features import MIN_VEHICLES, feature_columns
from carcensus.analysis.results import Summarised, jsonable, save_result
from carcensus.analysis.segregation import segregation
from carcensus.analysis.truth import Source, Truth, join_truth, own_truth
from carcensus.analysis.weights import Floats
from carcensus.errors import InputError, require_choice
from carcensus.progress import note
from carcensus.survey.store import Survey, open_survey
from carcensus.tables.columns import find_column, refuse_cell
from carcensus.tables.identifiers import area_ids, find_id_column
from carcensus.tables.write import table_format, write_table

MIN_AREAS = 10
COLUMNS = {
    "truth": "The published figure, where there is one.",
    "estimate": "The figure estimated from the area's features.",
    "low": "The low end of the prediction interval.",
    "high": "The high end of the prediction interval.",
    "extrapolated": "True where the features are unlike those of any training area.",
    "role": "held out (its truth unseen by the model), training, new (no truth), or no features.",
}


@dataclass(frozen=True)
class Prediction(Summarised):
    """`scores` and `baselines` by kind of split, a row of `estimates` per area, and the fitted `model`."""

    target: str
    recipe: str
    method: str
    n_areas: int
    n_features: int
    level: float
    seed: int
    scores: dict[str, scoring.Scores | None]
    baselines: dict[str, dict[str, scoring.Scores]]
    blocks_from: str | None
    residual_moran_i: float | None
    residual_p_value: float | None
    join: dict[str, Any] = field(repr=False)
    correlations: pd.DataFrame = field(repr=False)
    estimates: pd.DataFrame = field(repr=False)
    model: AreaModel = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the estimates and the model."""
        names = [each.name for each in fields(self) if each.name not in ("estimates", "model")]
        return dict(jsonable({name: getattr(self, name) for name in names}))

    def summary(self) -> pd.DataFrame:
        rows = [
            {"split": split, "using": using, **scores}
            for split, own in self.scores.items()
            if own
            for using, scores in {"features": own, **self.baselines.get(split, {})}.items()
        ]
        return pd.DataFrame(rows)


def predict(
    areas: Source,
    *,
    truth: Source | None = None,
    target: str | None = None,
    train_share: float | None = None,
    output: str | Path | None = None,
    recipe: str | None = None,
    features: Sequence[str] = (),
    group: str | None = None,
    id_column: str | None = None,
    where: Mapping[str, str] | None = None,
    per: str | Path | None = None,
    splits: int = 1,
    level: float = 0.9,
    seed: int = 0,
    save_model: str | Path | None = None,
    load_model: AreaModel | str | Path | None = None,
    survey: Survey | str | Path | None = None,
) -> Prediction:
    """Fit a figure to the features of areas, score it on areas held out, and estimate it for all of them.

    Parameters
    ----------
    areas
        A census, or any table with an identifier and columns of numbers.
    truth, target
        A published table, or "acs:income" and the like; and its column, if it has several.
        Without `truth`, `target` is a column of `areas`.
    train_share
        Train on this share of the areas and score the rest. By default, five folds hold each area out once.
    output
        A file for the estimates.
    recipe
        "default" is a Gaussian process, and "paper" the ridge regression of Gebru et al.
    features
        Columns or patterns such as "share_make_*". By default a census's features, or all columns of numbers.
    group
        Adds a score with whole groups held out: a column of either table, such as the city, or "area:5"
        for the first five characters of the identifier, which are a tract's county.
    id_column, where, per
        In `truth`: the column that identifies areas; the rows to keep, as {"Sector": "Transportation"};
        and a column to divide the target by, or a file that has one, such as population.
    splits, seed
        Report the median over this many splits, seeded from `seed` up.
    level
        The share of true values that an interval should hold.
    save_model, load_model
        Save the model fitted on all areas; or apply a saved one and fit nothing.
    survey
        Whose report shows the result. By default, the survey that the census came from.
    """
    _check_options(train_share, recipe, splits, level, seed)
    fitting = {"train_share": train_share, "recipe": recipe, "features": features, "group": group}
    if load_model:
        _refuse_unused(
            fitting | {"splits": splits > 1, "save_model": save_model}, "when a saved model is applied"
        )
    if truth is None:
        _refuse_unused({"id_column": id_column, "where": where}, "without a truth table")
    if output is not None:
        table_format(output)
    for path in (output, save_model):
        area_table.require_new_file(path, areas, truth, per, load_model)
    model = AreaModel.load(load_model) if isinstance(load_model, str | Path) else load_model
    table = _identified(area_table.load_table(areas))
    survey = open_survey(survey) if survey else area_table.source_survey(table)
    if truth is not None:
        known = join_truth(table, truth, target=target, id_column=id_column, where=where, per=per)
    elif target:
        known = own_truth(table, target, per=per)
    elif model:
        known = Truth(model.target, np.full(len(table), np.nan), {}, table)
    else:
        raise InputError("say what to predict with --truth and --target, or apply a model with --load-model")
    x = (
        _saved_features(table, model)
        if model
        else _features(table, features, [known.target, target, group, per])
    )
    described = x.drop(columns=SAMPLE_SIZE, errors="ignore").notna().any(axis=1).to_numpy()
    rows = np.flatnonzero(described & np.isfinite(known.values))
    lat, lon = (axis[rows] for axis in area_table.positions(table))
    y, blocks_from = known.values[rows], None
    baselines: dict[str, Any] = {}
    if model:
        held_out = model.estimate(x.iloc[rows], level=level)
        scores = {"applied": scoring.model_scores(y, held_out, len(model.arrays["errors"]))} if len(y) else {}
    else:
        if len(y) < MIN_AREAS or np.ptp(y) == 0:
            raise InputError(
                f"{len(y)} areas have features and {known.target}; {MIN_AREAS} that differ are needed"
            )
        fit = partial(AreaModel.fit, target=known.target, recipe=recipe or "default", seed=seed)
        places, blocks_from = scoring.place_areas(lat, lon, table["area"].iloc[rows])
        groups = _groups(table, known, group)[rows] if group else None
        seeds = range(seed, seed + splits)
        scores, baselines, held_out = scoring.evaluate(
            fit, x.iloc[rows], y, places, groups, train_share, seeds, level
        )
        model = fit(x.iloc[rows], y)
    estimates = _estimates(table, known.values, model.estimate(x[described], level=level), held_out)
    residuals = pd.DataFrame(
        {"lat": lat, "lon": lon, "value": y - held_out["estimate"].reindex(rows).to_numpy()}
    )
    result = Prediction(
        model.target,
        model.recipe,
        RECIPES[model.recipe],
        len(rows),
        len(model.features),
        level,
        seed,
        dict(scores),
        baselines,
        blocks_from,
        *_clustering(residuals.dropna()),
        join=known.join | {"n_without_features": int((~described).sum()), "n_small": _n_small(x.iloc[rows])},
        correlations=_correlations(x.iloc[rows][model.features], y),
        estimates=estimates,
        model=model,
    )
    _keep(result, output, save_model, survey)
    return result


def _check_options(
    train_share: float | None, recipe: str | None, splits: int, level: float, seed: int
) -> None:
    require_choice("recipe", recipe or "default", RECIPES)
    for name, share in {"train_share": train_share, "level": level}.items():
        if share is not None and not 0 < share < 1:
            raise InputError(f"{name} must lie between 0 and 1, as 0.18 does; got {share}")
    if not 1 <= splits <= 100 or seed < 0:
        raise InputError(f"splits must be from 1 to 100 and the seed 0 or more; got {splits} and {seed}")


def _refuse_unused(options: Mapping[str, object], when: str) -> None:
    if given := [name for name, value in options.items() if value]:
        raise InputError(f"{' and '.join(given)} would do nothing {when}")


def _identified(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each row's identifier in `area`, indexed by position."""
    if table.empty:
        raise InputError(f"{table.attrs.get('source', 'the table of areas')} has no rows")
    name = find_id_column(table) or find_column(
        table, "id", "name", "city", "place", "town", "county", "state", required=False
    )
    ids = area_ids(table[name]).fillna("") if name else pd.Series(table.index, table.index).astype("str")
    if name == find_id_column(table) and (repeated := ids.duplicated() & (ids != "")).any():
        refuse_cell(ids, repeated, "is given twice, so it could be in both the training and the test set")
    return table.assign(area=ids)


def _numbers(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    names = [*names, *table.columns.intersection([SAMPLE_SIZE]).difference(names)]
    return pd.DataFrame({str(name): area_table.published_numbers(table[name])[0] for name in names})


def _features(table: pd.DataFrame, patterns: Sequence[str], not_features: list[Any]) -> pd.DataFrame:
    bounds = {f"{name}{end}" for name in table.columns for end in ("_low", "_high", "_moe", "_capped")}
    if patterns:
        names = []
        for pattern in patterns:
            found = [name for name in table.columns if fnmatch(str(name), pattern) and name not in bounds]
            names += found or [find_column(table, pattern)]
    else:
        is_census = SAMPLE_SIZE in table and "thin" in table
        names = feature_columns(table) if is_census else area_table.measurement_columns(table)
    # The target, or its margin, among the features would score perfectly and mean nothing.
    barred = {find_column(table, str(name), required=False) for name in not_features if name} | bounds
    names = [name for name in dict.fromkeys(names) if name not in barred]
    if not names:
        raise InputError(
            f"{table.attrs.get('source', 'the table of areas')} has no columns of numbers to use"
        )
    return _numbers(table, names)


def _saved_features(table: pd.DataFrame, model: AreaModel) -> pd.DataFrame:
    """A share that the table lacks, such as that of a make never seen there, is zero."""
    absent = [name for name in model.features if name not in table]
    if 4 * len(absent) > len(model.features) or any(not name.startswith("share_") for name in absent):
        raise InputError(
            f"the areas lack {len(absent)} of the model's features, such as {', '.join(absent[:3])}"
        )
    x = _numbers(table, [name for name in model.features if name in table])
    if absent:
        note(f"{len(absent)} shares that the areas lack, such as {absent[0]}, are taken as zero.")
    zero = np.where(x.drop(columns=SAMPLE_SIZE, errors="ignore").notna().any(axis=1), 0, np.nan)
    return x.join(pd.DataFrame(dict.fromkeys(absent, zero), index=x.index))


def _n_small(x: pd.DataFrame) -> int:
    return int((x[SAMPLE_SIZE] < MIN_VEHICLES).sum()) if SAMPLE_SIZE in x else 0


def _groups(table: pd.DataFrame, known: Truth, group: str) -> np.ndarray:
    if prefix := re.fullmatch(r"area:(\d+)", group):
        return table["area"].str[: int(prefix[1])].to_numpy()
    holder = known.rows if find_column(known.rows, group, required=False) else table
    return holder[find_column(holder, group)].astype("str").fillna("").to_numpy()


def _estimates(
    table: pd.DataFrame, truth: Floats, fitted: pd.DataFrame, held_out: pd.DataFrame
) -> pd.DataFrame:
    position = pd.RangeIndex(len(table))
    found = (
        pd.concat([held_out, fitted.drop(held_out.index)])
        .astype({"extrapolated": "boolean"})
        .reindex(position)
    )
    cases = [found["estimate"].isna(), position.isin(held_out.index), np.isfinite(truth)]
    role = np.select(cases, ["no features", "held out", "training"], "new")
    where = [table.active_geometry_name] if area_table.shapes(table) is not None else []
    own = table.filter(["area", "name", "lat", "lon", *where]).reset_index(drop=True)
    own = own.assign(truth=truth, **found, role=role)
    own.attrs = {}
    return own


def _clustering(residuals: pd.DataFrame) -> tuple[float | None, float | None]:
    """Moran's I of the errors and its p-value. Clustered errors mean that the random score flatters."""
    try:
        found = segregation(residuals, weights="knn:8", cell_m=0)
    except InputError:
        return None, None
    return found.moran_i, found.p_value


def _correlations(x: pd.DataFrame, y: Floats) -> pd.DataFrame:
    usable = x.loc[:, (x.count() > 2) & (x.std() > 1e-12)]
    with np.errstate(invalid="ignore", divide="ignore"):
        r = usable.corrwith(pd.Series(y, x.index)).sort_values(key=abs, ascending=False)
    return pd.DataFrame({"feature": r.index, "r": r.to_numpy(float)})


def _keep(
    result: Prediction, output: str | Path | None, save_model: str | Path | None, survey: Survey | str | None
) -> None:
    if save_model is not None:
        result.model.save(save_model)
    if output is not None:
        metadata = {"prediction": result.to_dict(), "columns": COLUMNS, "carcensus": __version__}
        write_table(result.estimates, output, metadata=metadata)
    if survey is not None:
        unseen = result.estimates[result.estimates["role"].isin(["held out", "new"])]
        columns = {name: unseen[name] for name in ("area", "truth", "estimate", "low", "high")}
        save_result(survey, f"predict-{result.target}", result.to_dict() | {"estimates": columns})
