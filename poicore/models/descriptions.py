"""How a paper names and describes the built-in models and the usual hyperparameters."""

from dataclasses import dataclass

HEURISTIC, OTHER = "Heuristic", "Other"
_FACTORISATION, _RNN, _ATTENTION, _GRAPH = "Factorisation-based", "RNN-based", "Attention-based", "Graph-based"
FAMILIES = (HEURISTIC, _FACTORISATION, _RNN, _ATTENTION, _GRAPH, OTHER)
_LAST, _WHOLE = "only the last check-in", "the whole history"


@dataclass(frozen=True)
class Description:
    family: str
    summary: str
    """The rest of a sentence that starts with the model's name."""
    name: str = ""
    """What papers call the model, if that is not its title."""
    history: str = ""
    """What the model reads, if that is not its window."""


DESCRIPTIONS = {
    "popularity": Description(
        HEURISTIC, "ranks POIs by their number of check-ins in the training set", "TOP", "no history"
    ),
    "visit-counts": Description(
        HEURISTIC, "ranks POIs by how often they occur in the user's history, and then by popularity", "U-TOP", _WHOLE
    ),
    "markov": Description(
        HEURISTIC,
        "is a first-order Markov chain that ranks POIs by how often they follow the last POI in the user's history, "
        "and then by the user's visit counts",
        "MC",
        _WHOLE,
    ),
    "nearest": Description(HEURISTIC, "ranks POIs by their distance from the last check-in", "Nearest", _LAST),
    "fpmc": Description(
        _FACTORISATION, "combines matrix factorisation with a factorised first-order Markov chain", history=_LAST
    ),
    "lstm": Description(_RNN, "encodes the sequence of visited POIs with a long short-term memory network"),
    "flashback": Description(
        _RNN, "averages the past hidden states of an RNN, with weights that depend on time gaps and distances"
    ),
    "sasrec": Description(_ATTENTION, "applies causal self-attention to the sequence of visited POIs"),
    "stan": Description(
        _ATTENTION,
        "applies self-attention with time gaps and distances to past check-ins, and matches each candidate POI "
        "against them",
    ),
    "stan-plus": Description(
        _ATTENTION,
        "extends STAN by weighting past check-ins by their daily and weekly periodicity and by self-attention",
    ),
    "automtn": Description(
        _ATTENTION, "uses auto-correlation to find repeated subsequences in the sequences of POIs and of categories"
    ),
    "automtn-plus": Description(
        _ATTENTION, "extends AutoMTN with an auto-correlation that uses cosine similarity and favours recent check-ins"
    ),
    "rotan": Description(_ATTENTION, "encodes times as rotations of the inputs and outputs of two Transformers"),
    "revisit": Description(
        _ATTENTION, "learns a probability of returning to each past check-in, and of visiting a new POI"
    ),
    "getnext": Description(_GRAPH, "combines a Transformer with a graph of all users' transitions between POIs"),
    "sthgcn": Description(
        _GRAPH,
        "treats trajectories as hyperedges, and attends to earlier trajectories of the same user and of other users",
    ),
    "hmt-grn": Description(
        _GRAPH,
        "trains a recurrent network with spatial and temporal POI graphs to predict both POIs and regions, and ranks "
        "by a hierarchical beam search",
    ),
    "disenpoi": Description(
        _GRAPH, "separates sequential from geographical influence with two POI graphs and a contrastive loss"
    ),
}
HYPERPARAMETERS = {
    "dim": "embedding size",
    "dropout": "dropout rate",
    "epochs": "maximum number of epochs",
    "patience": "early-stopping patience",
    "learning_rate": "learning rate",
    "weight_decay": "weight decay",
    "batch_size": "batch size",
    "fewest_steps": "minimum number of steps per epoch",
    "window": "maximum history length",
    "sampled_pois": "number of POIs sampled in the loss",
    "averaging": "number of epochs over which weights are averaged",
    "validation_targets": "size of the validation sample",
    "precision": "precision of training",
}
