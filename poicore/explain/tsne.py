"""t-SNE of a disentangled model's users and POIs, with numbers from the full space to set beside it."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
import pandas as pd
import safetensors.numpy

from poicore import geo, storage
from poicore.data.dataset import TEST
from poicore.errors import PoicoreError
from poicore.jobs.cache import CachedResult
from poicore.runs.cases import case_split
from poicore.runs.run import Run
from poicore.store.results import TOP_COLUMNS
from poicore.workspace import Workspace

if TYPE_CHECKING:
    from torch import Tensor

    from poicore.models.batch import Batch

USERS, BEFORE, AFTER = "users", "before", "after"
_VECTOR_KINDS = ("sequential", "sequential proxy", "geographical", "geographical proxy")
DEFAULT_PERPLEXITY = 30
_MOST_USERS, _MOST_POIS, _ITERATIONS, _NEIGHBOURS = 500, 2_000, 500, 10


class Disentangling(Protocol):
    """What a model gives beside a DisentangledExplanation, for the plots of all its users and POIs."""

    def poi_spaces(self) -> "tuple[Tensor, Tensor]":
        """[POIs, d] before and after geographic propagation."""

    def representations(self, batch: "Batch", queries: "Tensor") -> "dict[str, Tensor]":
        """For a batch with one target a window, its explanation's vectors, queried by POIs [B]."""


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class Embedding:
    arrays: dict[str, np.ndarray]

    @property
    def kinds(self) -> np.ndarray:
        """What each point of the users' plot is."""
        return np.array(_VECTOR_KINDS)[self.arrays["kind"]]

    @property
    def rows(self) -> np.ndarray:
        """The dataset's row of the case behind each point of the users' plot."""
        return self.arrays["row"]

    @property
    def pois(self) -> np.ndarray:
        """Numbered as in the run's results."""
        return self.arrays["poi"]

    def points(self, plot: str) -> np.ndarray:
        return self.arrays[f"{plot} points"]

    def locate(self, plot: str, vector: np.ndarray) -> np.ndarray:
        """Where a vector lies in a plot: at the point nearest to it in the full space, which may be its own."""
        return self.points(plot)[np.argmax(self.arrays[f"{plot} vectors"] @ vector)]

    def sample_note(self, plot: str) -> str:
        users, pois = self.arrays["totals"]
        shown, total, noun = (len(set(self.rows)), users, "users") if plot == USERS else (len(self.pois), pois, "POIs")
        return f"all {total:,} {noun}" if shown == total else f"a seeded sample of {shown:,} of {total:,} {noun}"

    def proxy_similarity(self) -> dict[str, dict[str, float]]:
        """Each representation's mean cosine with each proxy, in the full space."""
        vectors = {
            kind: self.arrays["users vectors"][self.kinds == kind] for kind in dict.fromkeys(self.kinds.tolist())
        }
        proxies = [kind for kind in vectors if kind.endswith("proxy")]
        return {
            kind: {proxy: float((vectors[kind] * vectors[proxy]).sum(axis=1).mean()) for proxy in proxies}
            for kind in vectors
            if kind not in proxies
        }

    def ground_km(self) -> dict[str, float]:
        """The median distance on the ground to a POI's ten nearest in the full space, and to random POIs."""
        return dict(zip((BEFORE, AFTER, "random"), self.arrays["ground km"].tolist(), strict=True))


def embedding_task(run: Run, perplexity: int = DEFAULT_PERPLEXITY) -> CachedResult:
    return CachedResult.of(run.store.home, "t-SNE", run.id, f"tsne-{perplexity}.safetensors", perplexity)


def compute(home: Path, run: str, report: Callable[[float], None], perplexity: int) -> bytes:
    return _compute(Workspace(home).run(run), perplexity, report)


def embedding_of(run: Run, perplexity: int = DEFAULT_PERPLEXITY) -> Embedding:
    """The kept t-SNE, worked out now if need be."""
    path = embedding_task(run, perplexity).compute()
    with storage.reading("The cached t-SNE", f"Remove {path}."):
        return Embedding(safetensors.numpy.load_file(path))


def poi_vectors(run: Run) -> dict[str, pd.DataFrame]:
    """By POI id."""
    model = run.trained_model
    tables = dict(zip((BEFORE, AFTER), cast(Disentangling, model).poi_spaces(), strict=True))
    return {plot: pd.DataFrame(_unit(table.numpy()), model.catalogue.poi_ids) for plot, table in tables.items()}


def training_visits(run: Run, pois: pd.Series) -> np.ndarray:
    catalogue = run.trained_model.catalogue
    return catalogue.popularity[catalogue.numbers_of(pois)]


def _user_vectors(run: Run, chosen: np.ndarray) -> dict[str, np.ndarray]:
    """For some test targets, the vectors queried by each one's top prediction."""
    import torch

    from poicore.models import windows
    from poicore.training.histories import Histories
    from poicore.training.ranking import scoring, window_of

    model = run.trained_model
    histories, found = Histories(model.catalogue, run.split, torch.device("cpu")), []
    sequences, targets = histories.sequences, histories.positions(run.split.targets(TEST)[chosen])
    stored = run.results(TOP_COLUMNS[0])[TOP_COLUMNS[0]].to_numpy()[chosen]
    first_choice = model.catalogue.numbers_of(case_split(run).dataset.poi_ids.take(stored))
    each = windows.scoring_windows(sequences, targets, window_of(model))
    starts = range(0, len(each), 32)
    with scoring():
        for start, batch in zip(starts, windows.batches(sequences, each.in_groups(32)), strict=True):
            found.append(
                cast(Disentangling, model).representations(batch, torch.tensor(first_choice[start : start + 32]))
            )
    return {kind: _unit(torch.cat([part[kind] for part in found]).numpy()) for kind in found[0]}


def _sample(items: np.ndarray, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(items)[:size])


def _compute(run: Run, perplexity: int, report: Callable[[float], None]) -> bytes:
    from sklearn.neighbors import NearestNeighbors

    if run.record.explanation != "disentangled":
        raise PoicoreError(f"{run.record.title} has no such embeddings. Choose a run of DisenPOI.")
    dataset, test, catalogue = case_split(run).dataset, run.split.targets(TEST), run.trained_model.catalogue
    if not len(ranked := np.flatnonzero(np.isfinite(run.ranks()))):
        raise PoicoreError("The model knows the POI of no test target here, so there are no users to plot.")
    last_cases = ranked[np.r_[np.diff(dataset.user[test[ranked]]) != 0, True]]
    chosen, pois = _sample(last_cases, _MOST_USERS), _sample(np.arange(catalogue.pois), _MOST_POIS)
    users, lat, lon = _user_vectors(run, chosen), catalogue.lat, catalogue.lon
    places = {plot: table.to_numpy() for plot, table in poi_vectors(run).items()}
    count = min(_NEIGHBOURS + 1, len(lat))
    near = [
        NearestNeighbors(n_neighbors=count).fit(v).kneighbors(v[pois])[1][:, min(1, count - 1) :]
        for v in places.values()
    ]
    near.append(np.random.default_rng(0).integers(len(lat), size=near[0].shape))
    arrays = {
        "kind": np.repeat([_VECTOR_KINDS.index(kind) for kind in users], len(chosen)),
        "row": np.tile(test[chosen], len(users)),
        "poi": dataset.poi_ids.get_indexer(catalogue.poi_ids[pois]),
        "totals": np.array([len(last_cases), len(lat)]),
        "ground km": np.array(
            [np.median(geo.haversine_km(lat[pois, None], lon[pois, None], lat[n], lon[n])) for n in near]
        ),
    }
    plots = {USERS: np.concatenate(list(users.values())), **{name: vectors[pois] for name, vectors in places.items()}}
    for done, (plot, vectors) in enumerate(plots.items()):
        arrays[f"{plot} vectors"] = vectors
        arrays[f"{plot} points"] = _tsne(vectors, perplexity, lambda share, done=done: report((done + share) / 3))  # type: ignore[misc]
    return safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})


def _tsne(vectors: np.ndarray, perplexity: int, report: Callable[[float], None]) -> np.ndarray:
    from sklearn.manifold import TSNE

    class Log(io.StringIO):
        """scikit-learn tells its progress only by printing it."""

        def write(self, line: str) -> int:
            if found := re.search(r"Iteration (\d+)", line):
                report(int(found[1]) / _ITERATIONS)
            return len(line)

    if len(vectors) < 4:
        return vectors[:, :2]
    method = TSNE(perplexity=min(perplexity, (len(vectors) - 1) / 3), max_iter=_ITERATIONS, random_state=0, verbose=2)
    with redirect_stdout(Log()):
        return method.fit_transform(vectors)
