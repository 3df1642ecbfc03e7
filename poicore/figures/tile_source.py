"""What all sources of map tiles have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from bs4 import BeautifulSoup
from mercantile import Tile

from poicore import text
from poicore.errors import PoicoreError
from poicore.figures.tile_urls import links_without_secrets

_LONGEST_CREDIT = 300


class NoTiles(PoicoreError):
    """Tiles are not available. The message is a clause, and never holds a whole URL, which may hold a key."""


class Unreachable(NoTiles):
    """The server did not answer."""


@dataclass(frozen=True)
class TileData:
    content: bytes
    is_cacheable: bool = True


class TileSource(Protocol):
    @property
    def credit(self) -> str:
        """The credit that the source asks for, or empty text."""

    def read(self, tiles: Sequence[Tile]) -> dict[Tile, TileData]:
        """Return those of the tiles that the source has."""

    def forget(self, tile: Tile) -> None:
        """Remove any cached copy of a tile that could not be read."""


def credit_in(metadata: Mapping[str, Any]) -> str:
    """Return the `attribution` of a TileJSON or an archive, which is HTML, as one line of plain text."""
    words = BeautifulSoup(f"<p>{metadata.get('attribution') or ''}</p>", "html.parser").get_text()
    return text.shorten(links_without_secrets(" ".join(text.legible(words).split())), _LONGEST_CREDIT)
