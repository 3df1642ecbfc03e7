"""The papers: their citations, their settings, and where this implementation cannot follow them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Paper:
    """A model's paper: its BibTeX `key`, `title`, `authors`, `venue`, `year`, `pages` and `doi`, and its preset.

    The preset is the settings that are `stated` and those that are `guessed`. `changes` are the departures that no
    setting undoes. `in_journal` makes the citation an article. `variant_of` and `additions` mark unpublished forms.
    """

    key: str
    title: str
    authors: str
    venue: str
    year: int
    pages: str
    doi: str
    stated: Mapping[str, Any]
    """The settings that the paper states or its equations imply."""
    guessed: Mapping[str, Any]
    """The preset's values where the paper's are not known."""
    changes: tuple[str, ...]
    """Departures that no setting undoes."""
    variant_of: str | None = None
    """For a form that this project made, the title of the published model. It has no preset."""
    additions: tuple[str, ...] = ()
    """This project's settings. Any that is not at its stated value, or else off, makes a run a variant."""
    in_journal: bool = False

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

    def departures(self, settings: Mapping[str, Any]) -> list[str]:
        changed = [key for key, value in self.stated.items() if settings[key] != value]
        return [*self.changes, *(f"{key} is {settings[key]} (paper: {self.stated[key]})" for key in changed)]

    def preset_note(self) -> str:
        guesses = ", ".join(f"{key}={value}" for key, value in self.guessed.items())
        return f"The preset guesses {guesses}. It still departs from the paper: {'; '.join(self.changes)}."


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
    | {"causal": False, "rhythm": False, "follow_attention": False},
    guessed={"epochs": 50, "batch_size": 64},
    additions=("rhythm", "follow_attention"),
    changes=(
        "self-attention is masked before its softmax",
        "matching weights visits by recency, since the paper's softmax over visits sums to one for every candidate",
    ),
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
    guessed={
        "dim": 50,
        "window": 100,
        "learning_rate": 0.003,
        "dropout": 0.2,
        "eta": 1.0,
        "epochs": 50,
        "batch_size": 32,
    },
    additions=("fading", "cosine", "lag_factor"),
    changes=(
        "lags run from 1 to N - 1, and count from the visit being predicted",
        "distance lowers a score, by a learned multiple of its logarithm",
    ),
)
STAN_PLUS, AUTOMTN_PLUS = replace(STAN, variant_of="STAN"), replace(AUTOMTN, variant_of="AutoMTN")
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
    | {"precisions": (2, 3, 4, 5, 6), "tied_head": False, **_PLAIN_TRAINING},
    guessed={"batch_size": 512, "window": 100},
    changes=(
        "each graph keeps a capped number of neighbours",
        "selectivity looks in the whole history, not only in its training part",
        "POIs outside the beam follow in the POI head's order",
    ),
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
        "the geographic graph keeps a capped number of nearest neighbours",
        "transitions are normalised by the receiving node's own degree",
    ),
)


def current_citation(bibtex: str) -> str:
    """Today's entry with the same key, if there is one."""
    entries = (paper.bibtex for paper in (STAN, AUTOMTN, HMT_GRN, DISENPOI))
    return next((entry for entry in entries if entry.partition(",")[0] == bibtex.partition(",")[0]), bibtex)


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
