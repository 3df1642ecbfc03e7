"""A workspace's folders and records, and the migrations of older formats."""
