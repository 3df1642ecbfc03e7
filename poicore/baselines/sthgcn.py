"""STHGCN: a hypergraph Transformer that pools check-ins into trajectories, and then attends to earlier trajectories."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

import poicore

_HEADS = 4
# With residual connections, a layer's own output is scaled by this, so that it does not drown the embeddings.
_BRANCH = 0.4
_EARTH_KM = 6371.0088
# Other users' trajectories are looked up for this many of the current trajectory's latest check-ins.
_LOOKED_UP = 8
# Of the trajectories through a POI, this many times `neighbours` are searched for those of other users.
_SEARCHED = 4
# A key of the index is a POI's number times this, plus a time in seconds.
_KEYS_PER_POI = 2**38
_POOLED_AT_ONCE = 2**24
PAPER = poicore.Paper(
    "yan2023sthgcn",
    "Spatio-Temporal Hypergraph Learning for Next POI Recommendation",
    "Yan, Xiaodong and Song, Tengwei and Jiao, Yifeng and He, Jianshan and Wang, Jiaotuan and Li, Ruopeng and Chu, Wei",
    "Proceedings of the 46th International ACM SIGIR Conference on Research and Development in Information Retrieval",
    2023,
    "403--412",
    "10.1145/3539618.3591770",
    stated={"dim": 128, "frequencies": 640, "dropout": 0.1, "learning_rate": 0.0001, "weight_decay": 0.0}
    | {"epochs": 20, "batch_size": 64, "sampled_pois": 0, "averaging": 0.0, "tied_head": False, "stepped_rate": True}
    | {"context_dim": 128, "residual": False, "output_dropout": 0.0, "embedding_rate": 1.0}
    | {"first_checkins": False, "own_trajectories": True, "other_trajectories": True},
    guessed={"window": 500, "own_neighbours": 150, "neighbours": 16, "neighbour_length": 20, "patience": 20},
    changes=(
        "other users' trajectories come from the training set, and are chosen without the target, whereas the authors' "
        "code chooses them by the whole trajectory",
        "the neighbours are the latest trajectories instead of a random sample, and those of other users must share a "
        f"POI with the last {_LOOKED_UP} check-ins of the current trajectory",
        "layer normalisation replaces L2 and batch normalisation, whose statistics would include the targets",
        "the optimiser is never restarted, and the epoch is chosen by validation MRR",
        "the frequencies of the time and distance encoders are learned on a logarithmic scale",
    ),
    wording={
        "frequencies": "the time and distance encoders have {value} frequencies instead of {stated}",
        "context_dim": "the category, weekday and hour embeddings have size {value} instead of {stated}",
        "residual": "both layers have residual connections, and the last check-in is added to its trajectory's vector",
        "output_dropout": "the output layer's input has further dropout, at a rate of {value}",
        "embedding_rate": "the learning rate of the embeddings is {value} times that of the other layers",
        "tied_head": "the output layer shares weights with the POI embeddings",
        "stepped_rate": "the learning rate is constant",
        "first_checkins": "the first check-in of a trajectory is also a training target",
        "own_trajectories": "the user's earlier trajectories are not used",
        "other_trajectories": "other users' trajectories are not used",
    },
)


class SthgcnConfig(poicore.TrainingConfig):
    search_space: ClassVar = poicore.usual_space(dim=96) | {"learning_rate": poicore.Between(0.0003, 0.005, log=True)}

    dim: int = poicore.setting("dim", 96)
    dropout: float = poicore.setting("dropout", 0.3)
    epochs: int = poicore.setting("epochs", 9)
    learning_rate: float = poicore.setting("learning_rate", 0.001)
    weight_decay: float = poicore.setting("weight_decay", 0.2)
    averaging: float = poicore.setting("averaging", 2.0)
    patience: int = poicore.setting("patience", 3)
    window: int = poicore.setting("window", 16)
    output_dropout: float = Field(0.6, ge=0, lt=1, description="Further dropout, before the output layer.")
    embedding_rate: float = Field(8.0, gt=0, description="The factor on the learning rate of the embeddings.")
    context_dim: int = Field(8, ge=1, le=1_024, description="The size of the category, weekday and hour embeddings.")
    frequencies: int = Field(16, ge=1, le=1_024, description="Frequencies of the time and distance encoders.")
    own_trajectories: bool = Field(True, description="Attend to the user's earlier trajectories.")
    own_neighbours: int = Field(5, ge=1, le=500, description="The most that it attends to, from the latest.")
    other_trajectories: bool = Field(True, description="Attend to other users' trajectories that share a POI.")
    neighbours: int = Field(1, ge=1, le=64, description="Other users' trajectories for each recent check-in.")
    neighbour_length: int = Field(8, ge=1, le=500, description="Latest check-ins read of each of those trajectories.")
    residual: bool = Field(True, description="Add each layer's inputs, weighted by its attention, to its output.")
    tied_head: bool = Field(True, description="Let the output layer share weights with the POI embeddings.")
    first_checkins: bool = Field(True, description="Also train to predict the first check-in of a trajectory.")
    stepped_rate: bool = Field(False, description="Cut the learning rate tenfold after 35%, 55% and 80% of the epochs.")


def _key(poi: Tensor, hours: Tensor) -> Tensor:
    return poi * _KEYS_PER_POI + (hours * 3600).round().long() + _KEYS_PER_POI // 2


class TrainingTrajectories(nn.Module):
    """The training check-ins, and an index from a POI to the trajectories through it, in the order of their ends.

    A trajectory is named by the row of its last check-in. The buffers are stored with the weights.
    """

    user: Tensor
    poi: Tensor
    hours: Tensor
    hour_of_week: Tensor
    first: Tensor
    keys: Tensor
    last: Tensor

    def __init__(self, catalogue: poicore.Catalogue) -> None:
        super().__init__()
        columns = {name: np.zeros(0, int) for name in ("user", "poi", "hour_of_week", "first", "keys", "last")}
        columns["hours"] = np.zeros(0)
        if catalogue.has_visits:
            visits = catalogue.training_visits
            columns |= {name: visits[name].to_numpy() for name in ("poi", "hours", "hour_of_week")}
            number = visits["trajectory"].to_numpy()
            last = np.searchsorted(number, number, "right") - 1
            ends = (torch.tensor(each, device="cpu") for each in (columns["poi"], columns["hours"][last]))
            index = np.unique(np.column_stack([_key(*ends).numpy(), last]), axis=0)
            columns |= {"first": np.searchsorted(number, number), "keys": index[:, 0], "last": index[:, 1]}
            # Counted from the end, so that the numbers still hold when a visitor is put before the other users.
            columns["user"] = visits["user"].to_numpy() - catalogue.users
        # Shapes must follow from the catalogue alone.
        room = int(catalogue.popularity.sum()) + 1
        for name, values in columns.items():
            padded = np.pad(values, (0, room - len(values)), constant_values=2**62 if name == "keys" else 0)
            self.register_buffer(name, torch.tensor(padded, device="cpu"))

    def through(self, poi: Tensor, start: Tensor, user: Tensor, count: int) -> Tensor:
        """Return the latest trajectories [B, T, count] of other users that visit `poi` and end by `start`, or -1."""
        back = torch.arange(1, _SEARCHED * count + 1, device=poi.device)
        at = torch.searchsorted(self.keys, _key(poi, start), right=True)[..., None] - back
        last = self.last[at.clamp_min(0)]
        fits = (at >= 0) & (self.keys[at.clamp_min(0)] // _KEYS_PER_POI == poi[..., None])
        fits &= self.user[last] != user[:, None, None]
        return last.masked_fill(~fits, -1).gather(-1, (fits / back).topk(count).indices)

    def rows(self, last: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Return the rows [G, length] of these trajectories' latest check-ins, oldest first, and which are real."""
        rows = last.clamp_min(0)[:, None] + torch.arange(1 - length, 1, device=last.device)
        first = self.first[rows[:, -1:]]
        return rows.maximum(first), rows >= first


class Intervals(nn.Module):
    """φ_t(Δt) + φ_s(Δs), where φ(δ) = W cos(ωδ + b). `forward` gives the cosines, and `project` applies both W."""

    def __init__(self, frequencies: int, width: int) -> None:
        super().__init__()
        self.log_frequency = nn.Parameter(torch.linspace(0, -9 * math.log(10), frequencies).repeat(2, 1))
        self.phase = nn.Parameter(torch.zeros(2, frequencies))
        self.project = nn.Linear(2 * frequencies, width, bias=False)
        # Most of the cosines are nearly constant, and would at first drown the embeddings.
        nn.init.normal_(self.project.weight, std=0.05 / math.sqrt(2 * frequencies))

    def forward(self, later: Tensor, earlier: Tensor) -> Tensor:
        """Map two points [..., 4], each a time in hours and a position in km, to the cosines [..., 2F]."""
        gap = (later - earlier).float()
        km = 2 * _EARTH_KM * (gap[..., 1:].norm(dim=-1) / (2 * _EARTH_KM)).clamp_max(1).asin()
        both = torch.stack([gap[..., 0], km], -1)[..., None]
        return torch.addcmul(self.phase, both, self.log_frequency.exp()).cos().flatten(-2)


def _normalisation(width: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.RReLU(), nn.Dropout(dropout))


class _HeadMaps(nn.Module):
    """An affine map of each head's vectors [..., H, D]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(_HEADS, width, width) / math.sqrt(3 * width))
        self.bias = nn.Parameter(torch.zeros(_HEADS, width))

    def of_sums(self, sums: Tensor, total: Tensor) -> Tensor:
        """Return Σ w_j (V m_j + b), given Σ w_j m_j and Σ w_j, so that V multiplies no single message."""
        return torch.einsum("...hd,hed->...he", sums, self.weight) + total[..., None] * self.bias


class CheckinPooling(nn.Module):
    """Layer 1: N(FFN(o_1 ... o_4)), where o = a + Σ_j softmax_j(LeakyReLU(a · K m_j)) V m_j and m_j = x_j + φ.

    With `residual`, the mean over the heads of Σ_j softmax_j m_j is added.
    """

    def __init__(self, width: int, dropout: float, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.query = nn.Parameter(torch.randn(_HEADS, width) / math.sqrt(width))
        self.key = _HeadMaps(width)
        self.value = _HeadMaps(width)
        self.dropout = nn.Dropout(dropout)
        hidden = width * 6 // 5
        feed_forward = nn.Linear(_HEADS * width, hidden), nn.ReLU(), nn.Linear(hidden, width)
        self.out = nn.Sequential(nn.LayerNorm(_HEADS * width), *feed_forward, _normalisation(width, dropout))

    def forward(self, checkins: Tensor, cosines: Tensor, member: Tensor, project: nn.Linear) -> Tensor:
        """Pool `checkins` [G, L, D] into trajectories [G, Q, D], each of its `member`s [G, Q, L]."""
        key = torch.einsum("he,hed->hd", self.query, self.key.weight)
        logits = functional.linear(checkins, key, (self.query * self.key.bias).sum(1))[:, None]
        logits = functional.leaky_relu(logits + cosines @ (key @ project.weight).T, 0.2).mT  # [G, Q, H, L]
        weights = self.dropout(logits.masked_fill(~member[:, :, None], -math.inf).softmax(-1))
        sums = (weights.flatten(1, 2) @ checkins).unflatten(1, (-1, _HEADS)) + project(weights @ cosines)
        pooled = self.out((self.query + self.value.of_sums(sums, weights.sum(-1))).flatten(2))
        return _BRANCH * pooled + sums.mean(2) if self.residual else pooled


class TrajectoryAttention(nn.Module):
    """Layer 2: N(W (S z + [o_1 ... o_4]) / 2), where o = Σ_j softmax_j(Q z · K m_j / √D) V m_j.

    K has no bias, which the softmax would cancel. With `residual`, z and the mean of Σ_j softmax_j m_j are added.
    """

    def __init__(self, width: int, dropout: float, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.query = nn.Linear(width, _HEADS * width)
        self.key = nn.Parameter(torch.randn(_HEADS, width, width) / math.sqrt(3 * width))
        self.value = _HeadMaps(width)
        self.skip = nn.Linear(width, _HEADS * width)
        self.dropout = nn.Dropout(dropout)
        self.merge = nn.Linear(_HEADS * width, width)
        self.out = _normalisation(width, dropout)

    def forward(self, current: Tensor, messages: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Map z [N, D] and the `messages` [N, M, D] that are `real` to y [N, D] and the attention [N, H, M]."""
        query = torch.einsum("nhe,hed->nhd", self.query(current).unflatten(1, (_HEADS, -1)), self.key)
        logits = query @ messages.mT / math.sqrt(current.shape[1])
        attention = logits.float().masked_fill(~real[:, None], -1e9).softmax(-1) * real[:, None]
        weights = self.dropout(attention)
        sums = weights @ messages
        state = self.out(self.merge((self.skip(current) + self.value.of_sums(sums, weights.sum(-1)).flatten(1)) / 2))
        return _BRANCH * state + current + sums.mean(1) if self.residual else state, attention


class Sthgcn(poicore.Model):
    title = "STHGCN"
    config_class = SthgcnConfig
    paper = PAPER
    explanation_class = poicore.TrajectoryWeights
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    last_only_defaults: ClassVar[Mapping[str, Any]] = {"first_checkins": False}
    mechanisms: ClassVar[Mapping[str, str]] = {
        "the user's trajectories": "own_trajectories",
        "other users' trajectories": "other_trajectories",
    }

    def __init__(self, config: SthgcnConfig, catalogue: poicore.Catalogue) -> None:
        super().__init__(config, catalogue)
        dim, width = config.dim, 2 * config.dim + 3 * config.context_dim
        categories, names = catalogue.categories
        lat, lon = np.radians(catalogue.lat), np.radians(catalogue.lon)
        position = _EARTH_KM * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        self.position = nn.Buffer(torch.tensor(position), persistent=False)
        self.category = nn.Buffer(torch.tensor(categories), persistent=False)
        self.known = TrainingTrajectories(catalogue)
        std = 0.3 if config.residual else 1
        self.users, self.pois = (poicore.embedding(count, dim, std) for count in (catalogue.users, catalogue.pois))
        self.categories, self.weekdays, self.hours = (
            poicore.embedding(count, config.context_dim, std) for count in (len(names), 7, 24)
        )
        self.intervals = Intervals(config.frequencies, width)
        self.pool_current = CheckinPooling(width, config.dropout, config.residual)
        self.pool_neighbour = CheckinPooling(width, config.dropout, config.residual)
        self.same_user = poicore.embedding(2, width)
        self.attend = TrajectoryAttention(width, config.dropout, config.residual)
        self.dropout = nn.Dropout(config.output_dropout)
        self.head = poicore.PoiHead(catalogue, width)

    def _checkins(self, user: Tensor, poi: Tensor, hour_of_week: Tensor, hours: Tensor) -> tuple[Tensor, Tensor]:
        """Return the check-ins' vectors x [..., D], and their points [..., 4] in time and space."""
        who_where = self.users(user), self.pois(poi), self.categories(self.category[poi])
        vectors = torch.cat([*who_where, self.weekdays(hour_of_week // 24), self.hours(hour_of_week % 24)], -1)
        return vectors, torch.cat([hours[..., None], self.position[poi]], -1)

    def _training_trajectories(self, last: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vector h [..., D] and the mean point [..., 4] of each of these training trajectories."""
        known, length, pooled, centres = self.known, self.config.neighbour_length, [], []
        for some in last.flatten().split(max(1, _POOLED_AT_ONCE // (self.same_user.embedding_dim * length))):
            rows, real = known.rows(some, length)
            user = known.user[rows] % self.catalogue.users
            checkins, points = self._checkins(user, known.poi[rows], known.hour_of_week[rows], known.hours[rows])
            cosines = self.intervals(points[:, -1:], points)[:, None]
            pooled.append(self.pool_neighbour(checkins, cosines, real[:, None], self.intervals.project)[:, 0])
            centres.append((points * real[..., None]).sum(1) / real.sum(1, keepdim=True))
        return torch.cat(pooled).unflatten(0, last.shape), torch.cat(centres).unflatten(0, last.shape)

    def _other_neighbours(self, batch: poicore.Batch, member: Tensor, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return other users' trajectories [N, M], or -1, with their vectors and mean points."""
        start = batch.hours.gather(1, member.int().argmax(2))
        found = self.known.through(batch.poi, start, batch.user - self.catalogue.users, self.config.neighbours)
        found = found.flatten(0, 1)
        back = torch.arange(_LOOKED_UP, device=last.device)
        in_trajectory = back < batch.at_targets(member.sum(2))[:, None]
        recent = last[:, None] - back * in_trajectory  # [N, 8]
        chosen = found[recent].flatten(1)
        # Each trajectory is pooled once for a check-in or once for a target, whichever is less work.
        if len(found) < recent.numel():
            vectors, centres = (_rows(each, recent).flatten(1, 2) for each in self._training_trajectories(found))
        else:
            vectors, centres = self._training_trajectories(chosen)
        is_repeat = (chosen[:, :, None] == chosen[:, None]).tril(-1).any(2)
        return chosen.masked_fill(is_repeat, -1), vectors, centres

    def forward(self, batch: poicore.Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return y [N, D], the attention [N, H, M], and the neighbours, first the user's own and then the others.

        One of the user's own is named by the position of its last check-in in the window. Padding is -1.
        """
        config, project, trajectory = self.config, self.intervals.project, batch.trajectory
        user = batch.user[:, None].expand_as(batch.poi)
        checkins, points = self._checkins(user, batch.poi, batch.hour_of_week, batch.hours)
        # At each position, the trajectory so far.
        member = (trajectory[:, :, None] == trajectory[:, None]).tril()  # [B, T, T]
        cosines = self.intervals(points[:, :, None], points[:, None])
        centres = (member.double() @ points / member.sum(2, keepdim=True)).flatten(0, 1)
        current = batch.unpad(self.pool_current(checkins, batch.at_steps(cosines), batch.at_steps(member), project))
        current = current + batch.at_targets(checkins) if config.residual else current

        positions = torch.arange(trajectory.numel(), device=user.device).view_as(trajectory)
        last, window_start = batch.at_targets(positions), batch.at_targets(positions[:, :1].expand_as(positions))
        is_end = trajectory != trajectory.roll(-1, 1)
        ended = batch.unpad(is_end[:, None] & (batch.back > 0))
        own = positions[0].where(ended, -1).topk(min(config.own_neighbours, ended.shape[1])).values
        at = window_start[:, None] + own.clamp_min(0)
        pooled = self.pool_neighbour(checkins, cosines, member, project).flatten(0, 1)
        others, other_vectors, other_centres = self._other_neighbours(batch, member, last)

        vectors = [_rows(pooled + self.same_user.weight[1], at), other_vectors + self.same_user.weight[0]]
        gaps = self.intervals(centres[last, None], torch.cat([centres[at], other_centres], 1))
        real = torch.cat([(own >= 0) & config.own_trajectories, (others >= 0) & config.other_trajectories], 1)
        state, attention = self.attend(current, torch.cat(vectors, 1) + project(gaps), real)
        return state, attention, own, others

    def score(self, batch: poicore.Batch) -> Tensor:
        state = self(batch)[0]
        scores = self.head(self.dropout(state), batch)
        if not self.config.tied_head:
            return scores
        return scores.addmm(state[:, self.config.dim : 2 * self.config.dim], batch.of_candidates(self.pois).T)

    def loss(self, batch: poicore.Batch, epoch: int) -> Tensor:
        continues = batch.target_trajectory == batch.at_targets(batch.trajectory)
        return batch.softmax_loss(self.score(batch), None if self.config.first_checkins else continues)

    def make_optimiser(self) -> torch.optim.Optimizer:
        tables = [layer.weight for layer in self.modules() if isinstance(layer, nn.Embedding)]
        others = [each for each in self.parameters() if not any(each is table for table in tables)]
        rate = self.config.learning_rate
        groups = [{"params": tables, "lr": rate * self.config.embedding_rate}, {"params": others}]
        return torch.optim.AdamW(groups, rate, weight_decay=self.config.weight_decay)

    def learning_rate_factor(self, epoch: float) -> float:
        cuts = sum(epoch >= share * self.config.epochs for share in (0.35, 0.55, 0.8))
        return 0.1**cuts if self.config.stepped_rate else 1.0

    def explain(self, batch: poicore.Batch, shown: Tensor, truth: int | None) -> poicore.TrajectoryWeights:
        _, attention, (own,), (others,) = self(batch)
        known, trajectory = self.known, batch.trajectory[0]
        rows, real = known.rows(others, self.config.neighbour_length)
        pois = [batch.poi[0, trajectory == trajectory[end]] for end in own]
        pois += [known.poi[each[mask]] for each, mask in zip(rows, real, strict=True)]
        ends = torch.cat([batch.hours[0, own], known.hours[others]])
        neighbours = [
            poicore.Trajectory(pois[at].numpy(), weight, at < len(own), float(batch.hours[0, -1] - ends[at]))
            for at, weight in enumerate(attention[0].mean(0).tolist())
            if weight
        ]
        return poicore.TrajectoryWeights(trajectories=neighbours, current=int((trajectory == trajectory[-1]).sum()))


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """Return `table[index]`, in a form whose gradient is faster."""
    return table.index_select(0, index.flatten()).unflatten(0, index.shape)
