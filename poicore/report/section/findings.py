"""The paragraphs that report what the tables show, in the same words whether ours wins or loses."""

import re
from collections.abc import Iterator

import numpy as np

from poicore import text
from poicore.metrics import NEW, title_of
from poicore.report.ablations import Effect, effects_of
from poicore.report.groups import group_values, scored_groups
from poicore.report.leads import Lead, leads_of
from poicore.report.lines import Line
from poicore.report.prose import Paragraph, Tables, aside, marker, pointer
from poicore.report.selection import Selection


def _value(line: Line, column: int, metric: str) -> str:
    row = line.rows[column]
    return f"{'at least ' * row.is_lower_bound(metric)}{row.value(metric):.4f}"


def _headline_leads(selection: Selection) -> Iterator[tuple[int, Lead]]:
    found = leads_of(selection).items()
    return ((column, lead) for (column, _, metric), lead in found if metric == selection.headline)


def _opponent(selection: Selection) -> str:
    """Name the kind of model that the tested one is compared with."""
    comparable = "comparable " * (len(selection.blocks) > 1)
    return f"{comparable}baseline" if selection.ours else f"other {comparable}model"


def _lead_sentences(selection: Selection, column: int, lead: Lead) -> list[str]:
    metric, title = selection.headline, title_of(selection.headline)
    own, theirs = (_value(line, column, metric) for line in (lead.line, lead.best))
    others, where = _opponent(selection), f"On {selection.headings[column]}"
    best = f"the best {others}, {lead.best.name}"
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
            f"{verdict} significantly better than every {others} in this metric."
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
    verbs, best = {1: "better than", 0: "level with", -1: "worse than"}, f"the best {_opponent(selection)}"
    if len({(lead.sign, lead.is_significant) for lead in leads}) == 1:
        verb, is_significant = verbs[leads[0].sign], leads[0].is_significant
        ending = ", but never significantly" if leads[0].sign and not is_significant else ""
        return [f"{ours.name} is {'significantly ' * is_significant}{verb} {best} in all {len(leads)} {unit}{ending}."]
    clauses: list[str] = []
    for sign, verb in verbs.items():
        if own := [lead for lead in leads if lead.sign == sign]:
            significant = sum(lead.is_significant for lead in own)
            verdict = f"{significant or 'none'} of them " if own[1:] else "" if significant else "not "
            clauses.append(
                f"{verb} {'it' if clauses else best} in {len(own)}" + f" ({verdict}significantly)" * bool(sign)
            )
    return [f"Of the {len(leads)} {unit}, {ours.name} is {text.listed(clauses)}."]


def _other_block(selection: Selection, ours: Line) -> list[str]:
    """Give the best results of the baselines that ours is not tested against."""
    metric = selection.headline
    results: dict[str, list[str]] = {}
    for column in ours.rows:
        others = [line for line in selection.baselines if column in line.rows]
        if others := [line for line in others if line.record.uses_target_time != ours.record.uses_target_time]:
            best = max(others, key=lambda line: line.rows[column].value(metric))
            results.setdefault(best.name, []).append(f"{_value(best, column, metric)} on {selection.headings[column]}")
    sentences = []
    for name, own in results.items():
        which = "is not marked with †" if ours.record.uses_target_time else "is given the time of the next check-in"
        sentences.append(f"{name}, which {which}, reaches a test {title_of(metric)} of {text.listed(own)}.")
    return sentences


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
    if not counts.all() or selection.headline.startswith(NEW):
        return []
    own, theirs = (group_values(line.rows[column], groups, selection.headline) for line in (lead.line, lead.best))
    parts = (own - theirs) * counts
    names = {"revisit": "revisits", "new place": "first visits"}
    values = (f"{own[group]:.4f} and {theirs[group]:.4f} on {name}" for group, name in names.items())
    sentences = [
        f"On {selection.headings[column]}, where {counts['revisit'] / counts.sum():.0%} of the test instances are "
        f"revisits, the {title_of(selection.headline)} values of {lead.line.name} and {lead.best.name} are "
        f"{', and '.join(values)}, respectively."
    ]
    if lead.sign:
        larger = str((parts * lead.sign).idxmax())
        share, noun = parts[larger] / parts.sum(), "gain" if lead.sign > 0 else "deficit"
        amount = "all" if share >= 1 else "almost all" if share >= 0.995 else f"{share:.0%}"
        sentences.append(f"Thus, {amount} of the overall {noun} of {lead.line.name} comes from {names[larger]}.")
    return sentences


def revisits(selection: Selection, tables: Tables) -> Paragraph:
    sentences = pointer(tables, "revisits", "reports revisits and first visits separately")
    sentences += [each for column, lead in _exact_leads(selection) for each in _source(selection, column, lead)]
    return Paragraph("Revisits and first visits", sentences)


def _effect_sentences(where: str, name: str, effects: list[Effect]) -> list[str]:
    title, full = title_of(effects[0].metric), round(effects[0].full_value, 4)

    def change(effect: Effect) -> str:
        return f"({full:.4f} to {effect.value:.4f}; {'' if effect.is_significant else 'not '}significant)"

    ordered = sorted(effects, key=lambda each: each.value)
    sentences = [f"On {where}, no ablation lowers the {title} of {name}."]
    if lower := [each for each in ordered if round(each.value, 4) < full]:
        drop = "the largest" if len(lower) > 1 else "the only" if len(effects) > 1 else "a"
        sentences = [
            f"On {where}, {drop} drop in the {title} of {name} occurs without {lower[0].without} {change(lower[0])}."
        ]
    if higher := [f"without {each.without} {change(each)}" for each in ordered if round(each.value, 4) > full]:
        sentences.append(f"{title} rises {text.listed(higher[::-1])}.")
    return sentences


def ablations(selection: Selection, tables: Tables) -> Paragraph:
    effects: dict[tuple[Line, int], list[Effect]] = {}
    for effect in effects_of(selection):
        if effect.metric == selection.headline:
            effects.setdefault((effect.line, effect.column), []).append(effect)
    names = text.listed(list(dict.fromkeys(line.name for line, _ in effects)))
    where = aside(tables, "ablations")
    sentences = [f"We retrain {names} without one component at a time, with the same hyperparameters and seeds{where}."]
    for (line, column), own in effects.items():
        sentences += _effect_sentences(selection.headings[column], line.name, own)
    return Paragraph("Ablation study", sentences if effects else [])


def _group_sentences(selection: Selection, column: int, lead: Lead) -> list[str]:
    """Say in which groups of activity and of history length a line is ahead."""
    ahead: list[str] = []
    signs: set[float] = set()
    for by, phrase in (("activity", "users with {} activity"), ("history", "histories of {} check-ins")):
        groups = scored_groups(selection, column, by)
        own, theirs = (group_values(line.rows[column], groups, selection.headline) for line in (lead.line, lead.best))
        sign = np.sign(own.round(4) - theirs.round(4))
        signs.update(sign)
        if names := list(own.index[sign > 0]):
            # Adjacent ranges of lengths are joined.
            joined = re.sub(
                r"–(\d+)\|(\d+)(?=[–+])", lambda m: "" if int(m[1]) + 1 == int(m[2]) else m[0], "|".join(names)
            )
            ahead.append(phrase.format(text.listed(joined.split("|"), "or")))
    rest = " or ".join(text.that_hold({"matches": 0 in signs, "trails": -1 in signs}))
    if not ahead:
        comparison = f"{rest} {lead.best.name} in every group"
    elif rest:
        comparison = f"is ahead of {lead.best.name} for {' and for '.join(ahead)}, and {rest} it in the other groups"
    else:
        comparison = f"is ahead of {lead.best.name} in every group"
    return [f"On {selection.headings[column]}, {lead.line.name} {comparison}."]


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
