"""The public datasets that can be downloaded, with their sources, terms and citations."""

import unicodedata
from dataclasses import dataclass
from typing import Any, Literal

from poicore.data.reading.options import Clock
from poicore.errors import PoicoreError

Checksum = Literal["require", "ignore"]


@dataclass(frozen=True)
class Publisher:
    name: str
    page: str
    terms: str
    authors: str
    citation: str
    """A BibTeX entry."""
    clock: Clock


@dataclass(frozen=True)
class PublicDataset:
    name: str
    title: str
    publisher: Publisher
    url: str
    checkins: int
    """The number that its authors give."""
    bytes: int | None = None
    sha256: str | None = None
    member: str | None = None
    worldwide: bool = False

    @property
    def file(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def size(self) -> str:
        return f"{self.bytes / 1e6:.0f} MB" if self.bytes else "unknown"

    def summary(self) -> dict[str, Any]:
        """Return its JSON in `poicore download --list`."""
        own = ("name", "title", "checkins", "size", "bytes", "url", "file", "sha256", "worldwide")
        about = {"source": self.publisher.page, "terms": self.publisher.terms, "citation": self.publisher.citation}
        return {key: getattr(self, key) for key in own} | about


_NO_LICENCE = "No licence is known. Check the source's page, and cite the paper."
FOURSQUARE = Publisher(
    "Foursquare TSMC2014",
    "https://sites.google.com/site/yangdingqi/home/foursquare-dataset",
    _NO_LICENCE,
    "Yang, Zhang, Zheng and Yu, 2015",
    """@article{yang2014modeling,
  author = {Yang, Dingqi and Zhang, Daqing and Zheng, Vincent W. and Yu, Zhiyong},
  title = {Modeling User Activity Preference by Leveraging User Spatial Temporal Characteristics in {LBSNs}},
  journal = {IEEE Transactions on Systems, Man, and Cybernetics: Systems},
  volume = {45},
  number = {1},
  pages = {129--142},
  year = {2015}
}""",
    "utc",
)
_SNAP_CITATION = """@inproceedings{cho2011friendship,
  author = {Cho, Eunjoon and Myers, Seth A. and Leskovec, Jure},
  title = {Friendship and Mobility: User Movement in Location-Based Social Networks},
  booktitle = {Proceedings of the 17th ACM SIGKDD International Conference on Knowledge Discovery and Data Mining},
  pages = {1082--1090},
  year = {2011}
}"""
MASSIVE_STEPS = Publisher(
    "Massive-STEPS",
    "https://github.com/cruiseresearchgroup/Massive-STEPS",
    "Apache License 2.0. Cite the paper.",
    "Wongso, Xue and Salim, 2025",
    """@misc{wongso2025massivesteps,
  author = {Wongso, Wilson and Xue, Hao and Salim, Flora D.},
  title = {{Massive-STEPS}: Massive Semantic Trajectories for Understanding {POI} Check-ins -- Dataset and Benchmarks},
  howpublished = {arXiv:2505.11239},
  year = {2025}
}""",
    "local",
)


def _foursquare(name: str, city: str, member: str, checkins: int) -> PublicDataset:
    url = "http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip"
    sha256 = "cbe3fdab373d24b09b5fc53509c8958c77ff72b6c1a68589ce337d4f9a80235b"
    return PublicDataset(name, f"Foursquare {city}", FOURSQUARE, url, checkins, 25_546_284, sha256, member)


def _snap(name: str, checkins: int, size: int | None = None, sha256: str | None = None) -> PublicDataset:
    stem = f"https://snap.stanford.edu/data/loc-{name}"
    publisher = Publisher("SNAP", f"{stem}.html", _NO_LICENCE, "Cho, Myers and Leskovec, 2011", _SNAP_CITATION, "utc")
    url = f"{stem}_totalCheckins.txt.gz"
    return PublicDataset(name, name.capitalize(), publisher, url, checkins, size, sha256, worldwide=True)


def _steps(city: str, checkins: int, revision: str = "main", sha256: str | None = None) -> PublicDataset:
    words = unicodedata.normalize("NFD", city).encode("ascii", "ignore").decode().split()
    repository = f"https://huggingface.co/datasets/CRUISEResearchGroup/Massive-STEPS-{'-'.join(words)}"
    url = f"{repository}/resolve/{revision}/{'_'.join(words).lower()}_checkins.csv"
    name = "-".join(["steps", *words]).lower()
    return PublicDataset(name, f"Massive-STEPS {city}", MASSIVE_STEPS, url, checkins, sha256=sha256)


PUBLIC_DATASETS = {
    each.name: each
    for each in (
        _foursquare("nyc", "New York", "TSMC2014_NYC", 227_428),
        _foursquare("tokyo", "Tokyo", "TSMC2014_TKY", 573_703),
        _snap("gowalla", 6_442_890, 105_470_044, "c1c3e19effba649b6c89aeab3c1f9459fad88cfdc2b460fc70fd54e295d83ea0"),
        _snap("brightkite", 4_491_143),
        _steps("Bandung", 161_284),
        _steps("Beijing", 1_470),
        _steps("Istanbul", 544_471),
        _steps("Jakarta", 412_100),
        _steps("Kuwait City", 232_706),
        _steps("Melbourne", 22_050),
        _steps("Moscow", 105_620),
        _steps(
            "New York",
            272_368,
            "1e6af440a88ee54c83b1e30930290699e194a726",
            "edc194f732cb236d841dbee775000c40d9e69bd9668c0aeebf266a159167b3a6",
        ),
        _steps("Palembang", 14_467),
        _steps("Petaling Jaya", 506_430),
        _steps("São Paulo", 256_824),
        _steps("Shanghai", 10_491),
        _steps("Sydney", 29_900),
        _steps("Tangerang", 45_521),
        _steps("Tokyo", 13_839),
    )
}


def public_dataset(name: str) -> PublicDataset:
    if name not in PUBLIC_DATASETS:
        raise PoicoreError(f"There is no public dataset called {name!r}. Choose from: {', '.join(PUBLIC_DATASETS)}.")
    return PUBLIC_DATASETS[name]
