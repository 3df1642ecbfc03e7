"""The tables of an import: those that hold check-ins, and the one that describes their POIs."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from poicore import text
from poicore.data.reading import joins, values
from poicore.data.reading.fields import headers_for, plain
from poicore.data.reading.given_split import parts_in_names
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.sources import Member, Source, is_companion, members
from poicore.data.reading.text_table import TextTable, check_size
from poicore.errors import PoicoreError, advising_on_memory, question, some_of

OUT_OF_MEMORY = "This machine ran out of memory while importing. Import one city or period, or use a machine with more."


@dataclass(frozen=True)
class Tables:
    checkins: list[TextTable]
    pois: TextTable | None
    notes: list[str]

    @property
    def all(self) -> list[TextTable]:
        return [*self.checkins, *([self.pois] if self.pois else [])]

    @property
    def headers(self) -> list[str]:
        return list(dict.fromkeys(header for table in self.all for header in table.headers))

    @property
    def encoding(self) -> str | None:
        return text.listed(list(dict.fromkeys(table.encoding for table in self.all if table.encoding))) or None

    def unusual_text(self, headers: Sequence[str]) -> list[str]:
        """List a few cells that are not ASCII, from which the user can judge the encoding."""
        columns = (table.cells[h] for table in self.all if table.encoding for h in headers if h in table.cells)
        cells = (cell for column in columns for cell in column[~column.str.isascii()].unique()[:4])
        return list(dict.fromkeys(cells))[:4]


@advising_on_memory(OUT_OF_MEMORY)
def open_tables(files: Sequence[Source], pois: Source | None, options: ReadOptions) -> Tables:
    """Read the files, and separate the tables of check-ins from the POI table."""
    if not files:
        raise PoicoreError("No file was given. Name at least one file of check-ins.")
    groups = [_chosen_members(members(file, options.encoding), options.member) for file in files]
    groups = [group for group in groups if group[0].packed or not is_companion(group[0].name)] or groups
    together = (
        member
        for group in groups
        for member, part in zip(group, parts_in_names(each.name for each in group), strict=True)
        if len(group) == 1 or part is not None
    )
    rows = 0
    for member in together:
        check_size("The data", rows := rows + (0 if _is_named_as_pois(member.name) else member.rows()))

    read = [{member.name: member.read() for member in group} for group in groups]
    poi_tables: dict[str, TextTable] = {}
    if sum(map(len, read)) > 1:
        tables = {name: joins.with_poi_header(table, options) for group in read for name, table in group.items()}
        poi_tables = {name: table for name, table in tables.items() if _holds_pois(table, options)}
    chosen = [_one_dataset({name: group[name] for name in group if name not in poi_tables}, options) for group in read]
    checkins = [(name, table) for group in chosen for name, table in group.items()]
    if not checkins:
        raise PoicoreError("These files hold only POIs. Add the file of check-ins, with a user and a time in each row.")
    if None not in (parts := parts_in_names(name for name, _ in checkins)):
        # Ties in time keep the order of the rows, which must not depend on how the files were listed.
        checkins = [checkins[number] for number in np.argsort(np.array(parts), kind="stable")]
    check_size("The data", sum(len(table.cells) for _, table in checkins))
    if pois is not None:
        poi_tables = {
            member.name: joins.with_poi_header(member.read(), options) for member in members(pois, options.encoding)
        }
    if not poi_tables:
        return Tables([table for _, table in checkins], None, [])
    name = max(poi_tables, key=lambda name: _match_score(name, poi_tables[name], *checkins[0], options))
    notes = [f"Of several POI tables, {name} fits best and was used."] if len(poi_tables) > 1 else []
    return _combined([table for _, table in checkins], poi_tables[name], options, notes)


def _combined(checkins: list[TextTable], pois: TextTable, options: ReadOptions, notes: list[str]) -> Tables:
    key, *other_keys = {joins.checkin_key(table, pois) for table in checkins}
    if key and not other_keys:
        note = f"{pois.name} has a row for each check-in, and was joined to the check-ins on the column {key!r}."
        return Tables([joins.joined(table, pois, key) for table in checkins], None, [*notes, note])
    return Tables([joins.with_checkin_header(table, pois, options) for table in checkins], pois, notes)


def _chosen_members(found: list[Member], name: str | None) -> list[Member]:
    if not name or not found[0].packed:
        return found
    matching = [member for member in found if name.lower() in member.name.lower()]
    if not matching:
        raise PoicoreError(f"No file or sheet is called {name!r}. There are {some_of(item.name for item in found)}.")
    exact = [member for member in matching if member.name == name] or matching
    return exact + [member for member in found if _is_named_as_pois(member.name) and member not in exact]


def _is_named_as_pois(name: str) -> bool:
    words = ("pois", "venues", "spots", "places")
    return name.lower().endswith((".geo", ".item")) or plain(name.rsplit(".", 1)[0]).endswith(words)


def _has(table: TextTable, field: str, options: ReadOptions) -> bool:
    return bool(options.columns.get(field) in table.headers or headers_for(field, table.headers))


def _is_located(table: TextTable, options: ReadOptions) -> bool:
    return _has(table, "lat", options) or _has(table, "point", options)


def _holds_pois(table: TextTable, options: ReadOptions) -> bool:
    return not _has(table, "user", options) and _is_located(table, options)


def _match_score(
    name: str, pois: TextTable, checkins_name: str, checkins: TextTable, options: ReadOptions
) -> tuple[float, ...]:
    """Score a POI table against check-ins. The name counts first, since cities may number POIs alike."""
    own, listed = (
        values.identifiers(table.cells[headers[0]]) if (headers := headers_for("poi", table.headers)) else None
        for table in (checkins, pois)
    )
    known = 0.0 if own is None or listed is None or own.empty else float(np.mean(own.head(10_000).isin(listed)))
    stem, other_stem = (each.lower().rpartition(".")[0] for each in (name, checkins_name))
    likeness = SequenceMatcher(None, stem, other_stem).ratio()
    return _is_located(pois, options), known > 0, likeness, known


def _one_dataset(read: dict[str, TextTable], options: ReadOptions) -> dict[str, TextTable]:
    """Pick an archive's check-ins. Several tables are one dataset only if they are named as the sets of a split."""
    if len(read) <= 1:
        return read
    usable = {name: table for name, table in read.items() if _has(table, "user", options)}
    usable = usable or {name: table for name, table in read.items() if len(table.cells)} or read
    parts = parts_in_names(usable)
    if len(usable) > 1 and (None in parts or len(set(parts)) < len(parts)):
        doubt = f"There are several tables of check-ins: {some_of(usable)}. Which one should be imported?"
        raise question(doubt, "option", "member", list(usable))
    return usable
