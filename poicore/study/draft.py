"""A selection, as a study's file."""

from typing import Any

import tomli_w

from poicore.errors import PoicoreError
from poicore.evaluation.rows import Row
from poicore.models.registry import UNTRAINED_BASELINES, baselines_under
from poicore.models.space import typed_values
from poicore.report.ablations import ablations_of
from poicore.report.lines import Line
from poicore.report.selection import Selection


def _model(row: Row) -> str:
    return row.record.title if row.record.imported else row.record.source or row.record.model


def _fixed(row: Row) -> dict[str, Any]:
    settings = row.search.fixed if row.search else {} if row.record.imported else row.record.changed_settings
    return {key: value for key, value in settings.items() if value is not None}


def study_text(selection: Selection) -> str:
    """A study's file, with one row for each model: ours, or else the full model that is best on validation."""
    comparisons, lines, ours = selection.comparisons, selection.lines, selection.ours
    candidates: dict[str, dict[int, list[tuple[Line, Row]]]] = {}
    for line in lines:
        for column, row in line.rows.items():
            if not (row.record.applied or row.record.trained_with):
                candidates.setdefault(_model(row), {}).setdefault(column, []).append((line, row))

    def merit(pair: tuple[Line, Row]) -> tuple[bool, bool, float]:
        return pair[0] is ours, not pair[1].without, pair[1].validation_metrics.get("mrr", 0)

    kept = {model: {n: max(pairs, key=merit) for n, pairs in own.items()} for model, own in candidates.items()}
    rows = [row for own in kept.values() for _, row in own.values() if row.record.settings and not row.record.imported]
    searches, presets = list(filter(None, (row.search for row in rows))), {row.record.preset for row in rows}
    seeds = [*(search.seed for search in searches), *sorted(run.record.seed for row in rows for run in row.runs)]
    our_model = _model(ours.first) if ours and _model(ours.first) in kept else None
    heuristics = [model for model in kept if model in UNTRAINED_BASELINES]
    usual = {model for each in comparisons for model in baselines_under(each.split.protocol)}
    ablated = {_model(line.first) for line, _ in ablations_of(selection)}
    names = {
        model: line.csv_name
        for model, own in kept.items()
        for line, row in own.values()
        if line.new_name or row.record.label == line.label
    }
    datasets = []
    for column, split in enumerate(each.split for each in comparisons):
        settings = {model: _fixed(own.get(column, own[min(own)])[1]) for model, own in kept.items()}
        entry = {"name": split.dataset.name, "protocol": split.protocol.name, **split.protocol.changed_settings()}
        searched = {model: own[column][1].search for model, own in kept.items() if column in own}
        spaces = {
            model: {key: typed_values(values) for key, values in search.space.items()}
            for model, search in searched.items()
            if search
        }
        if public := split.dataset.report.public:
            entry |= {"download": public} | ({"region": edges} if (edges := split.dataset.report.region) else {})
        tables = {"settings": {model: own for model, own in settings.items() if own}, "spaces": spaces}
        datasets.append(entry | {key: table for key, table in tables.items() if table})
    study = {
        "models": [model for model in kept if model != our_model and model not in heuristics],
        "ours": our_model,
        "trials": max((len(search.trials) for search in searches), default=1),
        "seeds": list(dict.fromkeys(seeds)) or [0],
        "preset": presets.pop() if len(presets) == 1 else None,
        "ablate": [model for model in kept if model in ablated],
        "metrics": list(selection.chosen_metrics),
        "spread": selection.spread,
        "datasets": datasets,
        "names": names,
    }
    if not (study["models"] or our_model):
        raise PoicoreError("A study trains its models, and none of these rows was trained here. Train one first.")
    remarks = ["# Run it with: poicore study study.toml -o experiments"]
    remarks += ['# In a workspace that lacks a dataset, add file = "..." to its entry.']
    remarks += [f"# Left out, since a study trains its models: {line.name!a}" for line in lines if line.record.applied]
    if not searches:
        remarks.append("# With more trials, every model is tuned over the hyperparameters that are not fixed here.")
    if any(row.record.source for row in rows):
        remarks.append("# Put your model's file beside this one.")
    stated = {key: value for key, value in study.items() if value}
    return "\n".join(
        [*remarks, tomli_w.dumps(stated | ({} if set(heuristics) == usual else {"heuristics": heuristics}))]
    )
