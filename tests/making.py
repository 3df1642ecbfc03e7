"""Simulated tables, and models fitted to them with no workspace."""

import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pypdf import PdfReader

from poicore.data.dataset import TEST, TRAIN
from poicore.data.protocols import Protocol
from poicore.data.reading.importer import read_checkins
from poicore.data.split import Split
from poicore.explain import tsne
from poicore.models import windows
from poicore.models.registry import LEARNED_BASELINES, UNTRAINED_BASELINES, model_class
from poicore.models.vocabulary import Vocabulary
from poicore.report.commands import reproduction_commands
from poicore.report.section import section_text
from poicore.report.selection import Selection
from poicore.training.histories import Histories
from poicore.training.randomness import new_model
from poicore.training.ranking import make_ready, rank_on_device, scoring, scoring_windows
from poicore.training.trainer import Trainer

PAPERS = ("stan", "automtn", "hmt-grn", "disenpoi")
LEARNED = (*PAPERS, "revisit")
VARIANTS = ("stan-plus", "automtn-plus")
CPU = torch.device("cpu")
SWITCHES = [
    (name, {key: not field.default})
    for name in (*LEARNED, *LEARNED_BASELINES)
    for key, field in model_class(name).config_class.model_fields.items()
    if field.annotation is bool and key not in ("selectivity", "causal", "stepped_rate", "decoupled_decay")
] + [
    ("automtn", {"lag_factor": 3}),
    ("stan", {"matching": "sum"}),
    ("fpmc", {"objective": "bpr"}),
    ("sasrec", {"objective": "binary"}),
    ("hmt-grn", {"precisions": "5"}),
    ("hmt-grn", {"precisions": ""}),
]


def scattered(count, seed=0, spread=0.05, centre=(40.75, -73.98)):
    rng = np.random.default_rng(seed)
    lat, lon = (centre + rng.uniform(-spread, spread, (count, 2))).T
    return pd.DataFrame({"lat": lat, "lon": (lon + 180) % 360 - 180, "category": [f"c{n % 5}" for n in range(count)]})


def table_of(histories, places, hours=None, seed=0):
    """Check-ins from each user's list of POI numbers. Without `hours`, gaps are random."""
    rng = np.random.default_rng(seed)
    hours = hours or [np.cumsum(rng.uniform(1, 30, len(history))) for history in histories]
    pois = np.concatenate(histories)
    return (
        places.take(pois)
        .reset_index(drop=True)
        .assign(
            user=np.repeat([f"u{n:04}" for n in range(len(histories))], list(map(len, histories))),
            poi=[f"p{poi:05}" for poi in pois],
            time=(1_711_929_600 + np.concatenate(hours) * 3600).astype(np.int64),
            utc_offset=0,
        )
    )


def random_table(users=12, length=40, pois=30, seed=0, places=None):
    rng = np.random.default_rng(seed)
    histories = [rng.integers(pois, size=length + user % 7) for user in range(users)]
    return table_of(histories, scattered(pois, seed) if places is None else places, seed=seed)


def dataset_of(table):
    return read_checkins([table], "made").dataset


def split_of(table, protocol="chronological", **settings):
    return Split.of(dataset_of(table), Protocol(protocol, **settings))


def untrained(split, name, seed=0, preset=None, **settings):
    kind = model_class(name)
    return new_model(kind, kind.configure(settings, preset), Vocabulary.of(split).catalogue, seed)


def fit(split, name, seed=0, device=CPU, preset=None, **settings):
    trainer = Trainer(untrained(split, name, seed, preset, **settings), split, device, seed)
    trainer.fit()
    return trainer


def ranked(trainer, part=TEST):
    model, split = trainer.model, trainer.split
    return Histories(model.catalogue, split, trainer.device).rank(model, split.targets(part))


def shaken(split, name, preset=None, **settings):
    """An untrained model in which no weight is at a special value, so that every term matters."""
    model = untrained(split, name, 0, preset, **settings)
    generator = torch.Generator().manual_seed(1)
    for parameter in model.parameters():
        parameter.data += 0.15 * torch.randn(parameter.shape, generator=generator)
    return make_ready(model)


def sequences_of(split, device=CPU):
    return Histories(Vocabulary.of(split).catalogue, split, device).sequences


def places_of(split, part=TEST):
    return np.searchsorted(split.rows, split.targets(part))


def training_batch(split, device=CPU, sampled=0, alone=False):
    sequences, rng = sequences_of(split, device), np.random.default_rng(0)
    cut = windows.training_windows(sequences, places_of(split, TRAIN), 20, rng)
    cut = windows.scoring_windows(sequences, places_of(split, TRAIN)[::9], 20, alone) if alone else cut
    return next(windows.batches(sequences, [cut[:4]], sampled, rng))


def all_scores(model, split, targets, visits=400):
    """[targets, POIs]"""
    sequences = sequences_of(split, next(iter([*model.parameters(), *model.buffers()])).device)
    groups = windows.pack(scoring_windows(model, sequences, targets), visits)
    with scoring():
        scores = torch.cat([model.score(batch) for batch in windows.batches(sequences, groups)])
    return scores[np.argsort(np.concatenate([group.targets for group in groups]))].cpu()


def contents(folder):
    """Every file under a folder, locks aside."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.name.endswith("lock")}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


ARTICLE = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{times,booktabs,graphicx}\pdfpagewidth=20in"


def compiled_latex(pdflatex, body, folder, preamble=ARTICLE):
    """The text that a piece of LaTeX prints, without spaces."""
    (folder / "paper.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    done = subprocess.run(
        [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"], cwd=folder, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]
    return "".join("".join(page.extract_text() for page in PdfReader(folder / "paper.pdf").pages).split())


AWKWARD_NAMES = ("![x](y)", "<b>", "@@=1", "A$_$B", "東京駅", ":smile: a->b")


def awkward_table():
    """Every place, category and user has a name that some format would act on."""
    table = random_table(users=6, length=50, pois=6, places=scattered(6, spread=0.01))
    names = dict(zip(sorted(table["poi"].unique()), AWKWARD_NAMES, strict=True))
    users = dict(zip(table["user"].unique(), AWKWARD_NAMES, strict=True))
    return table.assign(
        name=table["poi"].map(names),
        category=table["poi"].map(names),
        poi=table["poi"].map(names),
        user=table["user"].map(users),
    )


_GUIDE = (Path(__file__).resolve().parents[1] / "docs" / "your-model.md").read_text(encoding="utf-8")
TINY_ATTENTION = _GUIDE.split("```python\n")[1].split("```")[0]


def epoch_and_ranking(split, name, device, **settings):
    """Two calls, neither of which may wait for the device. Each gives a tensor that is still on it."""
    stated = {"window": 20, "sampled_pois": 8, "fewest_steps": 2} if name not in UNTRAINED_BASELINES else {}
    trainer = Trainer(untrained(split, name, **stated | settings), split, device)
    sequences = sequences_of(split, device)
    groups = windows.pack(scoring_windows(trainer.model, sequences, places_of(split)), 300)

    def epoch():
        return trainer._train_one_epoch(trainer._optimiser, np.random.default_rng(0))

    def ranking():
        return rank_on_device(trainer.model, sequences, groups)["ranks"]

    return [epoch, ranking] if trainer._optimiser else [ranking]


def text_of(comparisons, **choice):
    return section_text(Selection.of(comparisons, **choice))


def script_of(comparisons, **choice):
    return reproduction_commands(Selection.of(comparisons, **choice))


def cache_tsne(run):
    for of in (tsne.USERS, tsne.POIS):
        tsne.embedding_of(run, of=of)
