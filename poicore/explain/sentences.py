"""Sentences that say why a model made a prediction, for each kind of explanation."""

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.case import Case
from poicore.explain import contributions, findings
from poicore.explain.projection import nearest_pois
from poicore.models import explanations as kinds


def _name(explanation: kinds.Explanation, case: Case, poi: str) -> str:
    return case.labels([*explanation.candidates, poi])[poi]


def _checkin(visits: pd.DataFrame, position: int) -> str:
    return f"the check-in at {visits['place'].iat[position]} on {findings.when(visits, position)}"


def describe_prediction(explanation: kinds.Explanation, case: Case) -> str:
    subject = "Among the unvisited POIs, the" if explanation.hides_visited else "The"
    return f"{subject} model predicts {_name(explanation, case, explanation.candidates[0])}."


def describe_ground_truth(explanation: kinds.Explanation, case: Case) -> str:
    """State the rank of the ground truth, and the first mechanism without which that rank would at least double."""
    if case.truth is None:
        return ""
    rank = explanation.rank
    subject = f"The ground truth, {_name(explanation, case, case.truth)},"
    if rank is None:
        is_hidden = explanation.hides_visited and case.is_revisit
        why = "was visited before" if is_hidden else "is unknown to the model or is not in its list"
        return f"{subject} {why}, so it is not ranked."
    result = "The prediction is correct." if rank == 1 else f"{subject} is at rank {rank:,}."
    for mechanism, without in explanation.ranks_without.items():
        if without >= 2 * rank:
            return f"{result} With {mechanism} bypassed, the ground truth would be at rank {without:,}."
    return result


def describe_source(
    explanation: kinds.AttentionExplanation | kinds.LagExplanation, visits: pd.DataFrame
) -> tuple[str, int]:
    """Say which POI's check-ins contribute most to the top-1 prediction. Return the largest one's position too."""
    source = contributions.Source.of(explanation.shares[0], visits)
    at = int(source.positions[0])
    where = "there" if source.poi == explanation.candidates[0] else f"at {visits['place'].iat[at]}"
    return f"In the history that it read, {source.describe(where, 'the score')}", at


def describe_attention(explanation: kinds.AttentionExplanation, case: Case) -> str:
    visits = findings.visits_read(case, explanation)
    said, at = describe_source(explanation, visits)
    shares = explanation.shares[0]
    if (visits["poi"] == visits["poi"].iat[at]).sum() > 1:
        said += (
            f". The largest of them ({contributions.amount(shares[at], shares)}) is from {findings.when(visits, at)}"
        )
    else:
        said += f". It is from {findings.when(visits, at)}"
    reasons = contributions.weight_reasons(explanation, case, visits, at, visits["place"].tolist())
    why = " and ".join(reason.clause for reason in reasons)
    return f"{said}, and has extra weight because {why}." if why else f"{said}."


def describe_match(explanation: kinds.LagExplanation, visits: pd.DataFrame, match: findings.LagMatch) -> str:
    pairs = text.counted(len(match.later), "pair")
    place = visits["place"].iat[-match.lag]
    if repeated := int(np.cumprod(match.same[::-1]).sum()):
        latest = f"Each of the last {repeated} check-ins" if repeated > 1 else "The last check-in"
        said = (
            f"{latest} has the same {match.noun} as the check-in {text.counted(match.lag, 'step')} before it. On that "
            f"earlier occasion, the user next checked in at {place}."
        )
    else:
        repeats = f"{match.same.sum()} of {pairs}, but not in the latest" if match.same.any() else f"0 of {pairs}"
        said = f"At lag {match.lag}, the {match.noun} is the same in {repeats}. This lag selects a check-in at {place}."
    shares = explanation.shares[0]
    said += f" That check-in gives {contributions.amount(shares[-match.lag], shares)} of the prediction's score."
    if len(match.later) <= findings.FEW_PAIRS:
        said += f" The lag is based on only {pairs} of check-ins, so it may be due to chance."
    return said


def describe_lags(explanation: kinds.LagExplanation, case: Case) -> str:
    visits = findings.visits_read(case, explanation)
    source = f"{describe_source(explanation, visits)[0]}."
    match = findings.top_match(explanation, visits)
    return f"{source} {describe_match(explanation, visits, match) if match else 'No lag was selected.'}"


def why_beam_is_unused(explanation: kinds.BeamExplanation) -> str:
    """Return a clause that says why the POI classifier ranked a case, or nothing if the beam search ranked it."""
    if not explanation.beam:
        return "the beam search is switched off"
    if not explanation.used_beam:
        return "the selectivity layer chose the POI classifier's ranking, whose top POI the user has visited"
    return "" if explanation.levels[-1].kept.any() else "the cells in the beam contain no unvisited POI"


def describe_beam(explanation: kinds.BeamExplanation, case: Case) -> str:
    if why := why_beam_is_unused(explanation):
        return f"The beam search did not affect this prediction, because {why}."
    said = f"The POIs were ranked by beam search (width {explanation.beam})."
    if regions := [level for level in explanation.levels if level.precision]:
        said += f" The best path narrows to a cell {findings.level_size(regions[-1])} wide."
    if explanation.rank is not None and (level := explanation.truth_fell_at):
        where = f"cells {findings.level_size(level)} wide" if level.precision else "POIs"
        said += f" The ground truth was pruned at the level of {where}."
    return said


def describe_branches(explanation: kinds.DisentangledExplanation, case: Case) -> str:
    visits = findings.visits_read(case, explanation)
    shares = contributions.branch_shares(explanation, visits)
    parts = [f"{text.signed(total)} from the {branch} branch" for branch, total in shares.sum().items()]
    parts.append(f"{text.signed(explanation.from_candidate[0])} from the POI's own embedding and the biases")
    said = f"Its score is the sum of {text.listed(parts)}."
    poi, total = shares.index[0], shares.iloc[0].sum()
    if total <= 0:
        return f"{said} No past POI raises it."
    there = "this POI"
    if poi != (top := explanation.candidates[0]):
        there = f"{_name(explanation, case, poi)}, {text.distance(findings.km_between(case, [poi], top)[0])} away"
    checkins = text.counted(int((visits["poi"] == poi).sum()), "check-in")
    return f"{said} Of the past POIs, the most ({text.signed(total)}) comes from {checkins} at {there}."


def describe_repeats(explanation: kinds.RevisitExplanation, case: Case) -> str:
    if not explanation.repeat.any():
        return "Only unvisited POIs are ranked, so no check-in can be repeated."
    checkin = _checkin(findings.visits_read(case, explanation), int(np.argmax(explanation.repeat)))
    return (
        f"The most likely check-in to be repeated is {checkin}. The probability of choosing among all POIs instead of "
        f"repeating a check-in is {explanation.somewhere_new:.0%}."
    )


def describe_weights(explanation: kinds.VisitWeights, case: Case) -> str:
    visits = findings.visits_read(case, explanation)
    at = findings.largest_weights(explanation.mean)[0]
    heads = f", averaged over {len(explanation.weights)} heads" if len(explanation.weights) > 1 else ""
    return (
        f"Of the {text.counted(len(visits), 'check-in')} that it read, {_checkin(visits, at)} has the largest weight "
        f"({findings.weight_text(explanation, explanation.mean[at])}{heads})."
    )


def describe_embeddings(explanation: kinds.Embeddings, case: Case) -> str:
    nearest = nearest_pois(explanation, case, 1).iloc[0]
    anchor = "the embedding of the last POI" if explanation.case is None else "the representation of this case"
    return f"The POI nearest to {anchor} is {nearest['place']}, with a cosine similarity of {nearest['cosine']:.2f}."


def describe_trajectories(explanation: kinds.TrajectoryWeights, case: Case) -> str:
    current = f"The current trajectory has {text.counted(explanation.current, 'check-in')}"
    if not (found := explanation.trajectories):
        return f"{current}, and the model attends to no earlier trajectory."
    own = [each for each in found if each.same_user]
    share = sum(each.weight for each in own) / (sum(each.weight for each in found) or 1)
    whose = "They are all the user's own." if own else "They are all other users'."
    if 0 < len(own) < len(found):
        whose = f"Of the weight, {share:.0%} is on the user's own, and the rest on other users'."
    top = found[0]
    where = _name(explanation, case, top.pois[-1])
    largest = f"a trajectory of {'this' if top.same_user else 'another'} user that ended at {where}"
    if len(found) == 1:
        return f"{current}. The model attends only to {largest}."
    return (
        f"{current}. The model attends to {len(found)} earlier trajectories. {whose} The largest weight "
        f"({top.weight:.0%}) is on {largest}."
    )
