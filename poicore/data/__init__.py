"""Check-in data: the importer, datasets, protocols, splits, cases and the demo city."""
