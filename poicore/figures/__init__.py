"""Case studies and comparison charts, drawn at their printed size."""
