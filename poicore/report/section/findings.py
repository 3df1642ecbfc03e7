"""The paragraphs that report what the tables show, in the same words whether ours wins or loses."""

from collections.abc import Iterator

from poicore import text
from poicore.metrics import title_of
from poicore.report.ablations import Effect, effects_of
from poicore.report.groups import group_values, scored_groups
from poicore.report.leads import Lead, leads_of
from poicore.report.lines import Line
from poicore.report.prose import Paragraph, Tables, aside, marker, number_word, pointer
from poicore.report.selection import Selection


def _value(line: Line, column: int, metric: str) -> str:
    row = line.rows[column]
    return f"{'at least ' * row.is_lower_bound(metric)}{row.value(metric):.4f}"


def _headline_leads(selection: Selection) -> Iterator[tuple[int, Lead]]:
    found = leads_of(selection).items()
    return ((column, lead) for (column, _, metric), lead in found if metric == selection.headline)


def _among(selection: Selection, line: Line) -> str:
    return f" {'with' if line.record.uses_target_time else 'without'} †" if len(selection.blocks) > 1 else ""


def _lead_sentences(selection: Selection, column: int, lead: Lead) -> list[str]:
    metric, title = selection.headline, title_of(selection.headline)
    own, theirs = (_value(line, column, metric) for line in (lead.line, lead.best))
    others = "baseline" if selection.ours else "other model"
    among, where = _among(selection, lead.line), f"On {selection.headings[column]}"
    best = f"the best {others}{among}, {lead.best.name}"
    if lead.bound or lead.improvement is None:
        sentence = f"{where}, the {title} of {lead.line.name} is {own}, and that of {best}, is {theirs}."
        return [sentence, *["Because a result is only a lower bound, the margin is not known."] * bool(lead.bound)]
    if not lead.sign:
        return [f"{where}, {lead.line.name} has the same {title} as {best} ({own})."]
    margin = f"{abs(lead.improvement):.{1 if abs(lead.improvement) >= 0.0005 else 2}%}"
    if lead.sign > 0:
        verdict = "and is" if lead.is_significant else "but is not"
        return [
            f"{where}, {lead.line.name} outperforms {best}, by {margin} in {title} ({own} against {theirs}), "
            f"{verdict} significantly better than every {others}{among}."
        ]
    verdict = "and the difference is" if lead.is_significant else "although the difference is not"
    return [
        f"{where}, {lead.line.name} is worse than {best}, by {margin} in {title} ({own} against {theirs}), "
        f"{verdict} significant."
    ]


def _tally(selection: Selection, ours: Line) -> list[str]:
    """Count the columns of the results table in which ours is ahead, and behind."""
    leads = [lead for lead in leads_of(selection).values() if not lead.bound]
    if len(leads) < 2:
        return []
    unit = "combinations of dataset and metric" if len(selection.comparisons) > 1 else "metrics"
    unit = "datasets" if len(selection.metrics) == 1 else unit
    unit += " that are known exactly" * (len(leads) < len(leads_of(selection)))
    clauses: list[str] = []
    for sign, verb in ((1, "better than"), (0, "level with"), (-1, "worse than")):
        if own := [lead for lead in leads if lead.sign == sign]:
            whom = "it" if clauses else f"the best baseline{_among(selection, ours)}"
            count = "all" if len(own) == len(leads) else number_word(len(own))
            total = "" if clauses else f" {'of the ' * (count != 'all')}{number_word(len(leads))} {unit}"
            significant = sum(lead.is_significant for lead in own)
            how_many = "none" if not significant else "all" if significant == len(own) else number_word(significant)
            clauses.append(f"{verb} {whom} in {count}{total}" + f" (significantly in {how_many})" * bool(sign))
    return [f"{ours.name} is {text.listed(clauses)}."]


def _other_block(selection: Selection, ours: Line) -> list[str]:
    """Give the best result of the baselines that ours is not tested against."""
    metric, clauses = selection.headline, []
    for column in ours.rows:
        others = [line for line in selection.baselines if column in line.rows]
        if others := [line for line in others if line.record.uses_target_time != ours.record.uses_target_time]:
            best = max(others, key=lambda line: line.rows[column].value(metric))
            clauses.append(f"{_value(best, column, metric)} on {selection.headings[column]} ({best.name})")
    which = "without" if ours.record.uses_target_time else "with"
    sentence = (
        f"The best {title_of(metric)} of a baseline {which} † is {text.listed(clauses)}; we do not test {ours.name} "
        "against these, because only one side is given the time of the next check-in."
    )
    return [sentence] if clauses else []


def overall(selection: Selection, tables: Tables) -> Paragraph:
    ours, leads = selection.ours, list(_headline_leads(selection))
    sentences = pointer(tables, "results", "reports the results on the test set" + "s" * (len(selection.headings) > 1))
    sentences += [sentence for column, lead in leads for sentence in _lead_sentences(selection, column, lead)]
    if ours:
        untested = [column for column in ours.rows if column not in dict(leads)]
        values = [f"{_value(ours, n, selection.headline)} on {selection.headings[n]}" for n in untested]
        sentences += [f"The {title_of(selection.headline)} of {ours.name} is {text.listed(values)}."] * bool(values)
        sentences += [*_tally(selection, ours), *_other_block(selection, ours)]
    return Paragraph("Overall performance", sentences)


def _exact_leads(selection: Selection) -> list[tuple[int, Lead]]:
    return [(column, lead) for column, lead in _headline_leads(selection) if not lead.bound]


def _source(selection: Selection, column: int, lead: Lead) -> list[str]:
    """Split a lead into the parts that revisits and first visits contribute."""
    groups = scored_groups(selection, column, "revisit")
    counts = groups.value_counts()
    if not counts.all():
        return []
    own, theirs = (group_values(line.rows[column], groups, selection.headline) for line in (lead.line, lead.best))
    parts = (own - theirs) * counts
    names = {"revisit": "revisits", "new place": "first visits"}
    values = (f"{own[group]:.4f} and {theirs[group]:.4f} on {name}" for group, name in names.items())
    sentences = [
        f"On {selection.headings[column]}, where {counts['revisit'] / counts.sum():.0%} of the test instances are "
        f"revisits, the {title_of(selection.headline)} values of {lead.line.name} and {lead.best.name} are "
        f"{', and '.join(values)}."
    ]
    if lead.sign:
        larger = str((parts * lead.sign).idxmax())
        share, noun = parts[larger] / parts.sum(), "gain" if lead.sign > 0 else "deficit"
        amount = "all" if share >= 1 else "almost all" if share >= 0.995 else f"{share:.0%}"
        sentences.append(f"Thus {amount} of the {noun} of {lead.line.name} comes from {names[larger]}.")
    return sentences


def revisits(selection: Selection, tables: Tables) -> Paragraph:
    sentences = pointer(tables, "revisits", "reports revisits and first visits separately")
    sentences += [each for column, lead in _exact_leads(selection) for each in _source(selection, column, lead)]
    return Paragraph("Revisits and first visits", sentences)


def _effect_sentences(where: str, name: str, effects: list[Effect]) -> list[str]:
    title = title_of(effects[0].metric)

    def change(effect: Effect) -> str:
        verdict = "significant" if effect.is_significant else "not significant"
        return f"from {effect.full_value:.4f} to {effect.value:.4f} ({verdict})"

    ordered, full = sorted(effects, key=lambda each: each.value), round(effects[0].full_value, 4)
    lower = [each for each in ordered if round(each.value, 4) < full]
    if lower:
        most = " the most" if len(lower) > 1 else ""
        sentences = [f"On {where}, removing {lower[0].without} lowers the {title} of {name}{most}, {change(lower[0])}."]
    else:
        sentences = [f"On {where}, no ablation lowers the {title} of {name}."]
    if raised := [
        f"removing {each.without} raises it {change(each)}" for each in ordered if round(each.value, 4) > full
    ]:
        sentences.append(f"{'In contrast' if lower else 'Instead'}, {text.listed(raised)}.")
    return sentences


def ablations(selection: Selection, tables: Tables) -> Paragraph:
    effects: dict[tuple[Line, int], list[Effect]] = {}
    for effect in effects_of(selection):
        if effect.metric == selection.headline:
            effects.setdefault((effect.line, effect.column), []).append(effect)
    names = text.listed(list(dict.fromkeys(line.name for line, _ in effects)))
    where = aside(tables, "ablations")
    sentences = [f"We retrain {names} without each component in turn, with the same hyperparameters and seeds{where}."]
    for (line, column), own in effects.items():
        sentences += _effect_sentences(selection.headings[column], line.name, own)
    return Paragraph("Ablation study", sentences if effects else [])


def _group_sentences(selection: Selection, column: int, lead: Lead) -> list[str]:
    """Say in which groups of activity and of history length a line is ahead."""
    ahead: list[tuple[int, str]] = []
    behind: list[tuple[int, str]] = []
    for by, phrase in (("activity", "users with {} activity"), ("history", "histories of {} check-ins")):
        groups = scored_groups(selection, column, by)
        own, theirs = (group_values(line.rows[column], groups, selection.headline) for line in (lead.line, lead.best))
        is_ahead = own.round(4) > theirs.round(4)
        for found, names in ((ahead, list(own.index[is_ahead])), (behind, list(own.index[~is_ahead]))):
            found += [(len(names), phrase.format(text.listed(names, "or")))] if names else []
    # The shorter list is the one that is named.
    is_mostly_ahead = sum(count for count, _ in ahead) > sum(count for count, _ in behind)
    exceptions = " and for ".join(words for _, words in (behind if is_mostly_ahead else ahead))
    if is_mostly_ahead:
        extent = f"in every group, except for {exceptions}" if exceptions else "in every group"
    else:
        extent = f"only for {exceptions}" if exceptions else "in none of the groups"
    subject = f"{lead.line.name} has a higher {title_of(selection.headline)} than {lead.best.name}"
    return [f"On {selection.headings[column]}, {subject} {extent}."]


def groups(selection: Selection, tables: Tables) -> Paragraph:
    sentences = []
    if "activity" in tables and "history" in tables:
        first, second = (marker("table", tables[kind]) for kind in ("activity", "history"))
        sentences = [f"{first} groups the test instances by user activity, and {second} by history length."]
        sentences += [each for n, lead in _exact_leads(selection) for each in _group_sentences(selection, n, lead)]
    return Paragraph("User activity and history length", sentences)


def efficiency(tables: Tables) -> Paragraph:
    predicate = "reports the size, speed and memory use of the models that we train"
    return Paragraph("Efficiency", pointer(tables, "efficiency", predicate))
