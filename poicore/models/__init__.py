"""The model contract, the baselines and the papers' models. Importing this package does not import torch."""
