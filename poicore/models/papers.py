"""The papers: their citations, their hyperparameters, and this implementation's deviations from them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from poicore.models.descriptions import HYPERPARAMETERS
from poicore.models.space import value_text

# The wording for the trainer's own techniques, where a paper has them at 0.
_TRAINER_WORDING = {
    "averaging": "predictions use a moving average of the weights",
    "sampled_pois": "the loss covers the POIs in the batch and at most {value} randomly sampled others",
}


@dataclass(frozen=True)
class Paper:
    """A model's paper: its BibTeX `key`, `title`, `authors`, `venue`, `year`, `pages` and `doi`, and its preset.

    The preset has the hyperparameters that are `stated` and those that are `guessed`. `changes` are the deviations
    that no hyperparameter undoes, and `wording` describes those that one does. `in_journal` makes the citation an
    article. `variant_of` and `additions` mark unpublished variants.
    """

    key: str
    title: str
    authors: str
    venue: str
    year: int
    pages: str
    doi: str
    stated: Mapping[str, Any]
    """The values that the paper states or its equations imply."""
    guessed: Mapping[str, Any]
    """The preset's values where the paper's are not known."""
    changes: tuple[str, ...]
    variant_of: str | None = None
    """For an unpublished variant, which has no preset, the title of the published model."""
    additions: tuple[str, ...] = ()
    """Hyperparameters that make a run a variant, unless they have their stated value or, with none stated, are off."""
    in_journal: bool = False
    wording: Mapping[str, str] = field(default_factory=dict)
    """For a hyperparameter, a clause that says what the model does when the value is not the stated one. It may
    hold {value} and {stated}.
    """

    @property
    def preset(self) -> dict[str, Any]:
        return {**self.guessed, **self.stated}

    @property
    def bibtex(self) -> str:
        kind, where = ("article", "journal") if self.in_journal else ("inproceedings", "booktitle")
        fields = {"title": f"{{{self.title}}}", "author": self.authors, where: self.venue, "year": self.year}
        fields |= {"pages": self.pages, "doi": self.doi}
        return f"@{kind}{{{self.key},\n" + "".join(f"  {k} = {{{v}}},\n" for k, v in fields.items()) + "}"

    def is_modified_by(self, settings: Mapping[str, Any]) -> bool:
        return any(settings[key] != self.stated[key] if key in self.stated else settings[key] for key in self.additions)

    def departures(self, settings: Mapping[str, Any], ignored: Collection[str] = ()) -> list[str]:
        """List, as clauses, the deviations from the paper of a model with these settings."""
        differing = (key for key, stated in self.stated.items() if value_text(settings[key]) != value_text(stated))
        return [*self.changes, *(self._clause(key, settings[key]) for key in differing if key not in ignored)]

    def _clause(self, key: str, value: Any) -> str:
        stated = self.stated[key]
        subject = f"the {HYPERPARAMETERS[key]}" if key in HYPERPARAMETERS else f"the hyperparameter {key}"
        wording = self.wording.get(key, _TRAINER_WORDING.get(key) if stated == 0 else None)
        if wording is None and isinstance(value, bool):
            return f"{subject} is switched {'on' if value else 'off'}"
        wording = wording or f"{subject} is {{value}} instead of {{stated}}"
        return wording.replace("{value}", value_text(value)).replace("{stated}", value_text(stated))

    def preset_note(self) -> str:
        guesses = ", ".join(f"{key}={value}" for key, value in self.guessed.items())
        return f"The preset guesses {guesses}. These deviations from the paper remain: {'; '.join(self.changes)}."


_SIGIR_2022 = (
    "Proceedings of the 45th International ACM SIGIR Conference on Research and Development in Information Retrieval"
)
_PLAIN_TRAINING = {"averaging": 0.0, "weight_decay": 0.0}

STAN = Paper(
    "luo2021stan",
    "STAN: Spatio-Temporal Attention Network for Next Location Recommendation",
    "Luo, Yingtao and Liu, Qiang and Liu, Zhaocheng",
    "Proceedings of the Web Conference 2021 (WWW)",
    2021,
    "2177--2185",
    "10.1145/3442381.3449998",
    stated={"dim": 50, "window": 100, "learning_rate": 0.003, "dropout": 0.2, "sampler": True, "negatives": 10}
    | {"matching": "sum", "residual": False, "log_intervals": False, **_PLAIN_TRAINING}
    | {"self_attention": True, "time_intervals": True, "distance_intervals": True}
    | {"causal": False, "rhythm": False, "follow_attention": False, "pauses": False, "weekends": False},
    guessed={"epochs": 50, "batch_size": 64},
    additions=("rhythm", "follow_attention", "pauses", "weekends"),
    changes=(
        "self-attention is masked before its softmax",
        "the matching layer weights past check-ins by recency, because the paper's softmax over check-ins would give "
        "every candidate the same total weight",
    ),
    wording={
        "self_attention": "the self-attention layer is removed",
        "time_intervals": "time gaps are not used",
        "distance_intervals": "distances are not used",
        "negatives": "the balanced sampler draws {value} negative POIs instead of {stated}",
        "sampler": "training uses a softmax loss instead of the original loss with balanced negative sampling",
        "matching": "the matching layer mixes one softmax per past check-in instead of summing logits",
        "residual": "self-attention has a residual connection",
        "log_intervals": "time gaps and distances are interpolated on a logarithmic scale",
        "causal": "each check-in attends only to itself and earlier check-ins",
        "rhythm": "past check-ins are also weighted by their time gap to the target, modulo a day and a week",
        "follow_attention": "self-attention also weights the check-in that follows each attended check-in",
        "pauses": "past check-ins are also weighted by how similar the pause before them is to the wait for the target",
        "weekends": "past check-ins are also weighted by whether they match the target in being on a weekend",
    },
)
AUTOMTN = Paper(
    "qin2022automtn",
    "Next Point-of-Interest Recommendation with Auto-Correlation Enhanced Multi-Modal Transformer Network",
    "Qin, Yanjun and Fang, Yuchen and Luo, Haiyong and Zhao, Fang and Wang, Chenxing",
    _SIGIR_2022,
    2022,
    "2612--2616",
    "10.1145/3477495.3531905",
    stated={"residual": False, "lags_weight_visits": False, "sampled_pois": 0, **_PLAIN_TRAINING}
    | {"auto_correlation": True, "cross_modal": True, "category_loss": True}
    | {"causal": False, "fading": False, "cosine": False, "lag_factor": 1.0},
    guessed={"dim": 50, "window": 100, "learning_rate": 0.003, "dropout": 0.2}
    | {"eta": 1.0, "epochs": 50, "batch_size": 32},
    additions=("fading", "cosine", "lag_factor"),
    changes=(
        "lags run from 1 to N - 1 and count from the check-in being predicted",
        "a learned multiple of the log distance is subtracted from each logit",
    ),
    wording={
        "auto_correlation": "the auto-correlation layers within each channel are removed",
        "cross_modal": "the auto-correlation layer between the channels is removed",
        "category_loss": "the category loss is removed",
        "lag_factor": "the number of lags is multiplied by {value}",
        "residual": "the auto-correlation layers have residual connections",
        "lags_weight_visits": "the predictor gives more weight to the check-ins at the chosen lags",
        "causal": "auto-correlation does not wrap around, and each prefix has its own lags",
        "fading": "recent check-ins have more weight in the correlation",
        "cosine": "the correlation uses cosine similarity",
    },
)
STAN_PLUS = replace(STAN, variant_of="STAN")
AUTOMTN_PLUS = replace(AUTOMTN, variant_of="AutoMTN")
HMT_GRN = Paper(
    "lim2022hmtgrn",
    "Hierarchical Multi-Task Graph Recurrent Network for Next POI Recommendation",
    "Lim, Nicholas and Hooi, Bryan and Ng, See-Kiong and Goh, Yong Liang and Weng, Renrong and Tan, Rui",
    _SIGIR_2022,
    2022,
    "1133--1143",
    "10.1145/3477495.3531989",
    stated={"dim": 1024, "dropout": 0.9, "learning_rate": 0.0001, "epochs": 20, "beam": 100, "sampled_pois": 0}
    | {"spatial_graph": True, "temporal_graph": True, "selectivity": True, "spatial_precision": 4}
    | {"precisions": (2, 3, 4, 5, 6), "tied_head": False, "tied_regions": False, **_PLAIN_TRAINING},
    guessed={"batch_size": 512, "window": 100},
    changes=(
        "each graph limits the number of neighbours of a POI",
        "the selectivity layer checks the user's whole history, not only the training set",
        "POIs outside the beam are ranked after it, in the order of the POI classifier",
    ),
    wording={
        "tied_head": "the POI classifier shares weights with the POI embeddings",
        "tied_regions": "each region classifier shares weights with its cell embeddings",
        "beam": "the beam width is {value} instead of {stated}",
        "spatial_graph": "the spatial graph is removed",
        "temporal_graph": "the temporal graph is removed",
        "selectivity": "the selectivity layer is removed",
        "spatial_precision": "the spatial graph uses geohashes of length {value} instead of {stated}",
        "precisions": "the region tasks use geohashes of lengths {value} instead of {stated}",
    },
)
DISENPOI = Paper(
    "qin2023disenpoi",
    "DisenPOI: Disentangling Sequential and Geographical Influence for Point-of-Interest Recommendation",
    "Qin, Yifang and Wang, Yifan and Sun, Fang and Ju, Wei and Hou, Xuyang and Wang, Zhe and Cheng, Jia and "
    "Lei, Jun and Zhang, Ming",
    "Proceedings of the 16th ACM International Conference on Web Search and Data Mining (WSDM)",
    2023,
    "508--516",
    "10.1145/3539597.3570408",
    stated={"dim": 64, "geo_layers": 2, "radius_km": 1.0, "learning_rate": 0.001, "contrastive_weight": 0.2}
    | {"curriculum_epochs": 5, "dot_product": False, "ranking_loss": False, "scaled_sums": False, **_PLAIN_TRAINING}
    | {"geo_graph": True, "sequence_graph": True, "contrastive": True, "curriculum": True},
    guessed={"epochs": 30, "batch_size": 512, "window": 100, "hidden": 64, "dropout": 0.0},
    changes=(
        "the geographical graph keeps only a fixed number of nearest neighbours",
        "transitions are normalised by the degree of the receiving node",
    ),
    wording={
        "geo_graph": "the geographical branch is removed",
        "sequence_graph": "the sequential branch is removed",
        "contrastive": "the contrastive loss is removed",
        "curriculum": "the weight of the contrastive loss is constant",
        "geo_layers": "the number of geographical layers is {value} instead of {stated}",
        "radius_km": "the geographical graph links POIs within {value} km instead of {stated} km",
        "contrastive_weight": "the weight of the contrastive loss is {value} instead of {stated}",
        "curriculum_epochs": "the weight of the contrastive loss rises over {value} epochs instead of {stated}",
        "dot_product": "soft attention adds the dot product of the candidate and the check-in",
        "ranking_loss": "training uses an additional softmax loss over the user's POIs and sampled POIs",
        "scaled_sums": "attention sums are divided by the square root of the history's length",
    },
)


OPTUNA = Paper(
    "akiba2019optuna",
    "Optuna: A Next-generation Hyperparameter Optimization Framework",
    "Akiba, Takuya and Sano, Shotaro and Yanase, Toshihiko and Ohta, Takeru and Koyama, Masanori",
    r"Proceedings of the 25th ACM SIGKDD International Conference on Knowledge Discovery \& Data Mining",
    2019,
    "2623--2631",
    "10.1145/3292500.3330701",
    {},
    {},
    (),
)
