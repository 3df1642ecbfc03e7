"""The forms of auto-correlation that AutoMTN+ uses. They are not published."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.models.automtn.auto_correlation import AutoCorrelation


class FadingAutoCorrelation(AutoCorrelation):
    """Auto-correlation in which recent products count most: R(p) = Σ_t r^(N-t) Q_t · K_(t-p) / Σ_t r^(N-t).

    The rate r = sigmoid(fade) is learned.
    """

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.fade = nn.Parameter(torch.zeros(()))

    def _running_mean(self, products: Tensor, count: Tensor, position: Tensor) -> Tensor:
        return (self._product_weights(count, position) @ products).float()

    def _product_weights(self, count: Tensor, position: Tensor) -> Tensor:
        age = count - 1 - position
        logits = (age * functional.logsigmoid(self.fade)).float()
        # Tiny weights become 0, because denormal numbers slow down every product that they enter.
        return logits.masked_fill((age < 0) | (logits < -20), -math.inf).softmax(-1)


class CosineAutoCorrelation(AutoCorrelation):
    """Auto-correlation of queries and keys scaled to length 2. A lag's emphasis is R(p), not the softmax of R."""

    def _project(self, queries: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        query, key = super()._project(queries, sources)
        return 2.0 * functional.normalize(query, dim=-1), 2.0 * functional.normalize(key, dim=-1)

    def _emphasis(self, by_checkin: Tensor, read: Tensor, correlations: Tensor, unchosen: Tensor) -> Tensor:
        return torch.zeros_like(by_checkin).scatter_add_(2, read, correlations.masked_fill(unchosen, 0).expand_as(read))


class FadingCosineAutoCorrelation(FadingAutoCorrelation, CosineAutoCorrelation):
    """Auto-correlation with both changes, the default of AutoMTN+."""


def auto_correlation_class(fading: bool, cosine: bool) -> type[AutoCorrelation]:
    if fading:
        return FadingCosineAutoCorrelation if cosine else FadingAutoCorrelation
    return CosineAutoCorrelation if cosine else AutoCorrelation
