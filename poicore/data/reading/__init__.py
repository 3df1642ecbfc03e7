"""From files as people have them to a dataset: sources -> tables -> fields -> values -> dataset."""
