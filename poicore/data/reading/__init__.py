"""The importer: files are opened as tables of text, whose columns are matched to fields and parsed into a dataset."""
