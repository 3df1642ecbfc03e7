"""A case is a user and a step, with the history before that step and the ground truth."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.dataset import HOUR, NO_PART, PARTS, TEST, Dataset, local_clock, with_distinct_labels
from poicore.data.split import Split
from poicore.errors import PoicoreError

NEXT = "next"
ADDED = -1


@dataclass(frozen=True)
class Edit:
    """A what-if change to a case's history: past steps to `leave_out`, and POIs to `add`."""

    leave_out: tuple[int, ...] = ()
    """The steps of past check-ins."""
    add: tuple[str, ...] = ()
    """The ids of POIs that are visited, in this order, between the last check-in and the target."""


@dataclass(frozen=True)
class Visitor:
    """A user whose check-ins are in no stored dataset."""

    same_user: bool | None
    """Whether the visitor is the model's user of the same id. By default, the visitor is a new user."""
    unknown_pois: tuple[str, ...] = ()
    """The POIs of the check-ins that were left out, because no run knows the POI and it has no coordinates."""
    new_pois: tuple[str, ...] = ()
    """The POIs that no run knows, and for which the check-ins give coordinates."""


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A `user` and a `step`, with the `history` before it and the ground `truth`. `edited` marks a what-if."""

    split: Split
    user: str
    step: int
    part: str
    """train, validation, test, or next for the step after the user's last check-in."""
    time: pd.Timestamp
    """When the target happens, in local time."""
    row: int | None
    """The target's row in the dataset."""
    visits: pd.DataFrame
    """The history in the dataset's numbers: step, poi, time, utc_offset."""
    edited: bool
    visitor: Visitor | None = None

    def __repr__(self) -> str:
        return f"Case(user={self.user!r}, step={self.step}, part={self.part!r}{', edited' if self.edited else ''})"

    @property
    def dataset(self) -> Dataset:
        """A dataset that has every POI that the case's runs can rank."""
        return self.split.dataset

    @property
    def truth_number(self) -> int | None:
        return None if self.row is None else int(self.split.dataset.poi[self.row])

    @property
    def truth(self) -> str | None:
        """The id of the ground-truth POI, or None after the user's last check-in."""
        return None if self.row is None else str(self.split.dataset.poi_ids[self.truth_number])

    @property
    def is_revisit(self) -> bool:
        """Whether the ground truth is in the history, as edited."""
        return bool((self.visits["poi"] == self.truth_number).any())

    def unedited(self) -> "Case":
        return replace(find_case(self.split, self.user, self.step), visitor=self.visitor) if self.edited else self

    @cached_property
    def unedited_rows(self) -> np.ndarray:
        """The dataset's rows of the history as it was before any edit."""
        rows = self.split.user_rows(self.dataset.user_number(self.user))
        return rows[self.dataset.step[rows] < self.step]

    @property
    def unedited_steps(self) -> np.ndarray:
        return self.dataset.step[self.unedited_rows]

    @property
    def first_step_read(self) -> int:
        """The first step that models may read. The step after a user's last check-in continues the last trajectory."""
        return int(self.dataset.step[self.split.history_start[self.unedited_rows[-1]]])

    @property
    def current_visits(self) -> pd.DataFrame:
        """The check-ins, as edited, that the protocol lets models read."""
        return self.visits[(self.visits["step"] >= self.first_step_read) | (self.visits["step"] == ADDED)]

    @property
    def filtered_since(self) -> int:
        """The number of check-ins that the protocol's filters dropped between the end of the history and this step."""
        return self.step - int(self.unedited_steps[-1]) - 1

    @cached_property
    def history(self) -> pd.DataFrame:
        """Past check-ins, oldest first: step, poi, place, category, lat, lon, local_time, hours_before."""
        time, offset = self.visits["time"].to_numpy(), self.visits["utc_offset"].to_numpy()
        return self.split.dataset.places(self.visits["poi"].to_numpy()).assign(
            step=self.visits["step"].to_numpy(),
            local_time=local_clock(time, offset),
            hours_before=(microseconds(self.time) - time) / HOUR,
        )

    def labels(self, others: Iterable[str] = ()) -> dict[str, str]:
        """Return distinct labels, by id, for the POIs of the history, the ground truth and `others`."""
        pois = dict.fromkeys([*self.history["poi"].unique(), *filter(None, [self.truth]), *others])
        return text.distinct_labels(dict(zip(pois, self.split.dataset.places_by_id(pois)["place"], strict=True)))


def matching_places(places: pd.DataFrame, words: str) -> pd.DataFrame:
    """Return the labelled POIs whose name, category and id together contain all the words."""
    known_as = (places["place"] + " " + places["category"] + " " + places["poi"]).str.casefold()
    for word in words.casefold().split():
        known_as = known_as[known_as.str.contains(word, regex=False)]
    return places.loc[known_as.index]


def find_places(case: Case, words: str, most: int) -> pd.DataFrame:
    """Search the POIs that a what-if can add. Those nearest to the last check-in come first."""
    places = matching_places(case.dataset.places(case.split.candidates), words)
    last = case.history.iloc[-1]
    km = geo.haversine_km(last["lat"], last["lon"], places["lat"].to_numpy(), places["lon"].to_numpy())
    return with_distinct_labels(places.assign(distance_km=km).nsmallest(most, "distance_km"))


def microseconds(time: pd.Timestamp) -> int:
    return int(time.as_unit("us").asm8.astype(np.int64))


def zone_of(offset: int) -> timezone:
    return timezone(timedelta(minutes=int(offset)))


def steps_of(split: Split, user: str) -> np.ndarray:
    """List the steps that can be predicted for a user, ending with the one after their last check-in."""
    dataset, number = split.dataset, split.dataset.user_number(user)
    rows = split.user_rows(number)
    if not len(rows):
        raise PoicoreError(
            f"The protocol ({split.protocol.label}) dropped every check-in of user {user!r}. Choose another user, "
            "or train with lower filters."
        )
    with_history = rows[split.history_start[rows] < rows]
    return np.append(dataset.step[with_history], np.diff(dataset.user_start[number : number + 2]))


def default_step(split: Split, user: str) -> int:
    """Return the step of the last test target or, for a user who has none, of the last predictable check-in."""
    steps, rows = steps_of(split, user), split.user_rows(split.dataset.user_number(user))
    tests = rows[split.assignment.target[rows] == TEST]
    return int(split.dataset.step[tests[-1]] if len(tests) else steps[-2:][0])


def check_step(split: Split, user: str, step: int) -> None:
    steps = steps_of(split, user)
    if step in steps.tolist():
        return
    first_row = split.dataset.user_start[split.dataset.user_number(user)]
    if not 0 <= step < steps[-1]:
        why = f"they have {text.counted(int(steps[-1]), 'check-in')}"
    elif step and split.assignment.part[first_row + step] == NO_PART:
        why = f"the protocol's filters ({split.protocol.label}) dropped that check-in"
    elif first_row + step > split.user_rows(split.dataset.user_number(user))[0]:
        why = "it starts a trajectory, and under this protocol models read only the current trajectory"
    else:
        kept = " that the filters kept" if step else ""
        why = f"it is their first check-in{kept}, so there is no history to predict from"
    nearest = steps[np.abs(steps - min(max(step, 0), int(steps[-1]))).argmin()]
    raise PoicoreError(f"Step {step} of user {user!r} cannot be predicted: {why}. The nearest valid step is {nearest}.")


def find_case(
    split: Split, user: str, step: int | None = None, time: str | datetime | None = None, edit: Edit | None = None
) -> Case:
    dataset = split.dataset
    user = str(user)
    edit = edit or Edit()
    step = default_step(split, user) if step is None else int(step)
    check_step(split, user, step)
    number = dataset.user_number(user)
    rows, row = split.user_rows(number), int(dataset.user_start[number] + step)
    past = rows[rows < row]
    visits = dataset.visits.take(past)[["poi", "time", "utc_offset"]].assign(step=dataset.step[past])
    is_next = row == dataset.user_start[number + 1]
    if is_next:
        gaps = np.diff(dataset.time[past])
        part, instant = NEXT, dataset.time[past[-1]] + int(np.median(gaps) if len(gaps) else 24 * HOUR)
    else:
        as_target = split.assignment.target[row]
        part, instant = PARTS[split.assignment.part[row] if as_target == NO_PART else as_target], dataset.time[row]
    zone = zone_of(dataset.visits["utc_offset"].iat[past[-1] if is_next else row])
    usual = pd.Timestamp(instant, unit="us", tz="UTC").tz_convert(zone)
    when = usual if time is None else _parse_time(time, zone, int(_last_kept(visits, edit)["time"]))
    edited = edit != Edit() or when != usual
    return Case(split, user, step, part, when, None if is_next else row, _apply_edit(split, visits, edit, when), edited)


def _last_kept(visits: pd.DataFrame, edit: Edit) -> pd.Series:
    """Return the check-in that added ones and the target must follow. If all are left out, the last one stands in."""
    kept = visits[~visits["step"].isin(edit.leave_out)]
    return (kept if len(kept) else visits).iloc[-1]


def _parse_time(time: str | datetime, zone: timezone, last_visit: int) -> pd.Timestamp:
    try:
        when = pd.Timestamp(datetime.fromisoformat(time) if isinstance(time, str) else time)
    except ValueError:
        raise PoicoreError(f"{time!r} is not a time. Write it as 2013-02-14T18:30, in local time.") from None
    when = when.tz_convert(zone) if when.tzinfo else when.tz_localize(zone)
    if microseconds(when) < last_visit:
        last = pd.Timestamp(last_visit, unit="us", tz="UTC").tz_convert(zone)
        raise PoicoreError(f"That time is before the last check-in, at {last:%Y-%m-%d %H:%M}. Choose a later one.")
    return when


def _apply_edit(split: Split, visits: pd.DataFrame, edit: Edit, when: pd.Timestamp) -> pd.DataFrame:
    if unknown := set(edit.leave_out) - set(visits["step"].tolist()):
        raise PoicoreError(f"Step {min(unknown)} is not in this case's history. Leave out one of its earlier steps.")
    pois = np.array([split.dataset.poi_number(poi) for poi in edit.add], np.int32)
    if (split.catalogue_number[pois] < 0).any():
        raise PoicoreError("The protocol's filters dropped that POI, so the run does not know it. Add another.")
    last = _last_kept(visits, edit)
    last_time = int(last["time"])
    times = last_time + (microseconds(when) - last_time) * np.arange(1, len(pois) + 1) // (len(pois) + 1)
    added = pd.DataFrame({"poi": pois, "time": times, "utc_offset": last["utc_offset"], "step": ADDED})
    visits = pd.concat([visits[~visits["step"].isin(edit.leave_out)], added], ignore_index=True)
    if visits.empty:
        raise PoicoreError("That leaves no history to predict from. Keep at least one check-in.")
    return visits
