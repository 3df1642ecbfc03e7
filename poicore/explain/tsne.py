"""t-SNE of a disentangled model's users and POIs, with statistics that are measured in the full space."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
import pandas as pd
import safetensors.numpy

from poicore import geo, storage
from poicore.data.dataset import TEST
from poicore.errors import PoicoreError
from poicore.explain.projection import seeded_sample, unit_length
from poicore.jobs.cache import CachedResult
from poicore.runs.cases import case_split
from poicore.runs.run import Run
from poicore.store.results import TOP_COLUMNS
from poicore.workspace import Workspace

if TYPE_CHECKING:
    from torch import Tensor

    from poicore.models.batch import Batch

USERS, POIS, BEFORE, AFTER = "users", "POIs", "before", "after"
_VECTOR_KINDS = ("sequential", "sequential proxy", "geographical", "geographical proxy")
DEFAULT_PERPLEXITY = 30
_MOST_USERS, _MOST_POIS = 500, 2_000
_ITERATIONS = 500
# Coarser than the default of 0.5, and faster. Neighbours are kept just as well.
_ANGLE = 0.8
_NEIGHBOURS = 10
_BATCH = 32


class Disentangling(Protocol):
    """The methods that a model with a DisentangledExplanation needs for the plots of all its users and POIs."""

    def poi_spaces(self) -> "tuple[Tensor, Tensor]":
        """Return the POI embeddings [POIs, d] before and after geographic propagation."""

    def representations(self, batch: "Batch", queries: "Tensor") -> "dict[str, Tensor]":
        """Return the explanation's vectors for a batch with one target in each window, queried by POIs [B]."""


@dataclass(frozen=True)
class TsnePlots:
    """The plot of USERS, or those of POIs BEFORE and AFTER geographic propagation."""

    arrays: dict[str, np.ndarray]

    @property
    def kinds(self) -> np.ndarray:
        """The kind of vector of each point in the users' plot."""
        return np.array(_VECTOR_KINDS)[self.arrays["kind"]]

    @property
    def rows(self) -> np.ndarray:
        """The dataset's row of the case behind each point of the users' plot."""
        return self.arrays["row"]

    @property
    def pois(self) -> np.ndarray:
        """The plotted POIs, numbered as in the run's results."""
        return self.arrays["poi"]

    def points(self, plot: str) -> np.ndarray:
        return self.arrays[f"{plot} points"]

    def locate(self, plot: str, vector: np.ndarray) -> np.ndarray:
        """Return the position of the plotted point that is nearest to a vector in the full space."""
        return self.points(plot)[np.argmax(self.arrays[f"{plot} vectors"] @ vector)]

    def sample_note(self, plot: str) -> str:
        (total,) = self.arrays["total"]
        shown, noun = (len(set(self.rows)), USERS) if plot == USERS else (len(self.pois), POIS)
        return f"all {total:,} {noun}" if shown == total else f"a seeded sample of {shown:,} of {total:,} {noun}"

    def proxy_similarity(self) -> dict[str, dict[str, float]]:
        """Return each representation's mean cosine similarity to each proxy, in the full space."""
        kinds = dict.fromkeys(self.kinds.tolist())
        vectors = {kind: self.arrays["users vectors"][self.kinds == kind] for kind in kinds}
        proxies = [kind for kind in vectors if kind.endswith("proxy")]
        return {
            kind: {proxy: float((vectors[kind] * vectors[proxy]).sum(axis=1).mean()) for proxy in proxies}
            for kind in vectors
            if kind not in proxies
        }

    def ground_km(self) -> dict[str, float]:
        """Return the median km from a POI to its ten nearest neighbours in each space, and to random POIs."""
        return dict(zip((BEFORE, AFTER, "random"), self.arrays["ground km"].tolist(), strict=True))


def embedding_task(run: Run, perplexity: int = DEFAULT_PERPLEXITY, of: str = USERS) -> CachedResult:
    return CachedResult.of(run.store.home, f"t-SNE of {of}", run.id, f"tsne-{of}-{perplexity}.safetensors", perplexity)


def embedding_of(run: Run, perplexity: int = DEFAULT_PERPLEXITY, of: str = USERS) -> TsnePlots:
    """Return a run's t-SNE of USERS or of POIS, which is computed if it is not cached."""
    path = embedding_task(run, perplexity, of).compute()
    with storage.reading("The cached t-SNE", f"Remove {path}."):
        return TsnePlots(safetensors.numpy.load_file(path))


def poi_vectors(run: Run) -> dict[str, pd.DataFrame]:
    """Return the normalised embeddings before and after propagation, indexed by POI id."""
    model = run.trained_model
    tables = dict(zip((BEFORE, AFTER), cast(Disentangling, model).poi_spaces(), strict=True))
    return {plot: pd.DataFrame(unit_length(table.numpy()), model.catalogue.poi_ids) for plot, table in tables.items()}


def training_visits(run: Run, pois: pd.Series) -> np.ndarray:
    catalogue = run.trained_model.catalogue
    return catalogue.popularity[catalogue.numbers_of(pois)]


def _user_vectors(run: Run, chosen: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the representations and proxies of some test targets, each queried by its top-1 prediction."""
    import torch

    from poicore.models import windows
    from poicore.training.histories import Histories
    from poicore.training.ranking import scoring, window_of

    model = run.trained_model
    histories = Histories(model.catalogue, run.split, torch.device("cpu"))
    targets = histories.positions(run.split.targets(TEST)[chosen])
    stored = run.results(TOP_COLUMNS[0])[TOP_COLUMNS[0]].to_numpy()[chosen]
    queries = torch.tensor(model.catalogue.numbers_of(case_split(run).dataset.poi_ids.take(stored))).split(_BATCH)
    groups = windows.scoring_windows(histories.sequences, targets, window_of(model)).in_groups(_BATCH)
    with scoring():
        pairs = zip(windows.batches(histories.sequences, groups), queries, strict=True)
        found = [cast(Disentangling, model).representations(batch, query) for batch, query in pairs]
    return {kind: unit_length(torch.cat([each[kind] for each in found]).numpy()) for kind in found[0]}


def _disentangled_run(home: Path, run_id: str) -> Run:
    run = Workspace(home).run(run_id)
    if run.record.explanation != "disentangled":
        raise PoicoreError(f"{run.record.title} has no disentangled embeddings. Choose a run of DisenPOI.")
    return run


def _with_plots(
    arrays: dict[str, np.ndarray], plots: dict[str, np.ndarray], report: Callable[[float], None], perplexity: int
) -> bytes:
    from sklearn.manifold import TSNE

    for done, (plot, vectors) in enumerate(plots.items(), 1):
        most = (len(vectors) - 1) / 3
        method = TSNE(perplexity=min(perplexity, most), max_iter=_ITERATIONS, angle=_ANGLE, random_state=0)
        arrays[f"{plot} vectors"] = vectors
        arrays[f"{plot} points"] = vectors[:, :2] if len(vectors) < 4 else method.fit_transform(vectors)
        report(done / len(plots))
    return safetensors.numpy.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})


def compute_users(home: Path, run_id: str, report: Callable[[float], None], perplexity: int) -> bytes:
    run = _disentangled_run(home, run_id)
    if not len(ranked := np.flatnonzero(np.isfinite(run.ranks()))):
        raise PoicoreError("The model does not know the POI of any test target, so there are no users to plot.")
    test = run.split.targets(TEST)
    last_cases = ranked[np.r_[np.diff(case_split(run).dataset.user[test[ranked]]) != 0, True]]
    chosen = seeded_sample(last_cases, _MOST_USERS)
    users = _user_vectors(run, chosen)
    arrays = {
        "kind": np.repeat([_VECTOR_KINDS.index(kind) for kind in users], len(chosen)),
        "row": np.tile(test[chosen], len(users)),
        "total": np.array([len(last_cases)]),
    }
    return _with_plots(arrays, {USERS: np.concatenate(list(users.values()))}, report, perplexity)


def compute_pois(home: Path, run_id: str, report: Callable[[float], None], perplexity: int) -> bytes:
    from sklearn.neighbors import NearestNeighbors

    run = _disentangled_run(home, run_id)
    catalogue = run.trained_model.catalogue
    lat, lon = catalogue.lat, catalogue.lon
    pois = seeded_sample(np.arange(catalogue.pois), _MOST_POIS)
    spaces = {plot: table.to_numpy() for plot, table in poi_vectors(run).items()}
    count = min(_NEIGHBOURS + 1, len(lat))
    finder = NearestNeighbors(n_neighbors=count)
    near = [finder.fit(space).kneighbors(space[pois])[1][:, min(1, count - 1) :] for space in spaces.values()]
    near.append(np.random.default_rng(0).integers(len(lat), size=near[0].shape))
    km = [np.median(geo.haversine_km(lat[pois, None], lon[pois, None], lat[each], lon[each])) for each in near]
    arrays = {
        "poi": case_split(run).dataset.poi_ids.get_indexer(catalogue.poi_ids[pois]),
        "total": np.array([len(lat)]),
        "ground km": np.array(km),
    }
    return _with_plots(arrays, {name: space[pois] for name, space in spaces.items()}, report, perplexity)
