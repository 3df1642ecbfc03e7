"""The model interface, the heuristic baselines and the four papers' models. Importing this needs no torch."""
