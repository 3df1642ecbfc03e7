"""The training, validation and test sets that come with the data, in a column or in the names of its files."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_

import numpy as np
import pandas as pd

from poicore.data.dataset import NO_PART, TEST, TRAIN, VALIDATION
from poicore.data.import_report import ImportNotes
from poicore.errors import PoicoreError, Remedy, question, some_of

# These words mean the validation set beside a test set, and otherwise the test set.
_HELD_OUT = 3
_WORDS = {
    TRAIN: "train(ing)?|trn",
    VALIDATION: "val(id|idate|idation|idating)?|vali|dev(el|elopment)?|tun(e|ing)",
    TEST: "test(ing)?|tst",
    _HELD_OUT: "eval(uate|uation)?|h[oe]ld ?out",
}


def _part(word: str) -> int | None:
    word = re.sub("[_-]", " ", word.lower())
    return next((part for part, words in _WORDS.items() if re.fullmatch(f"({words}) ?(set|data|split)?", word)), None)


def _resolve_held_out(parts: list[int | None]) -> list[int | None]:
    if VALIDATION in parts and TEST in parts:
        return [None if part == _HELD_OUT else part for part in parts]
    return [(VALIDATION if TEST in parts else TEST) if part == _HELD_OUT else part for part in parts]


def parts_in_names(file_names: Iterable[str]) -> list[int | None]:
    """Return the set that each name, such as NYC_train.csv or nycTestSet.csv, stands for."""
    names = [re.sub("(?i)(h[oe]ld)[ _-]?out", r"\1out", name.rsplit("/", 1)[-1]) for name in file_names]
    found = [Counter(map(_part, re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))) for name in names]
    # A word that all names have, as in train_test_split_val.csv, does not tell them apart.
    shared = reduce(and_, found) if found else Counter()
    own = [set(counts - shared) - {None} or set(counts) - {None} for counts in found]
    return _resolve_held_out([parts.pop() if len(parts) == 1 else None for parts in own])


def parts_of_files(file_names: Sequence[str], may_ask: bool, notes: ImportNotes) -> list[int | None]:
    """Return each file's set if all names give one, and otherwise None for each."""
    parts = parts_in_names(file_names)
    if None not in parts:
        notes.add("The file names define the training, validation and test sets, which the protocol 'given' uses.")
        return parts
    unnamed = [name for name, part in zip(file_names, parts, strict=True) if part is None]
    if may_ask and len(unnamed) < len(parts):
        doubt = (
            f"Some of these files are named as a training, validation or test set, but not {some_of(unnamed)}. Put "
            "train, val or test in each name. Or should the files be joined without a split?"
        )
        raise question(doubt, "column", "split", [""])
    notes.add("The files were joined without a split, since their names do not define training and test sets.")
    return [None] * len(parts)


def holds_parts(cells: pd.Series) -> bool:
    """Return whether a column's values name the sets of a split, whatever its header."""
    if all(_part(cell) is None for cell in cells.head(100).unique()):
        return False
    words = cells[cells != ""].unique()
    return len(words) < 10 and {TRAIN, TEST} <= set(_resolve_held_out(list(map(_part, words))))


def parts_in_column(cells: pd.Series, trajectories: list[pd.Series] | None) -> np.ndarray:
    """Return each row's set. `trajectories` are the user and trajectory ids, if there are any."""
    codes, words = pd.factorize(cells)
    is_untagged = np.asarray(words.str.casefold() == "ignore") & (trajectories is not None)
    parts = _resolve_held_out(
        [_part(word) if word and not skip else NO_PART for word, skip in zip(words, is_untagged, strict=True)]
    )
    if None in parts:
        unknown = [word for word, part in zip(words, parts, strict=True) if part is None]
        raise PoicoreError(
            f"The column {cells.name!r} holds {some_of(unknown)}, but a split is train, validation or test. "
            "Rename those values or, to leave the column out, ",
            Remedy("column", "split", ""),
            ".",
        )
    given = pd.Series(np.array(parts, np.int8)[codes], cells.index)
    if is_untagged.any():
        # STHGCN marks as 'ignore' the check-ins that are only history. They join the set of the next target.
        own = given.mask(given == NO_PART).groupby(trajectories)
        given = given.mask(is_untagged[codes], own.bfill().fillna(own.ffill()).fillna(NO_PART))
    return given.to_numpy(np.int8)
