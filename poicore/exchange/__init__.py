"""Files that leave or enter a workspace: exports, splits and other programs' predictions."""
