"""Check-ins: reading files, the validated dataset, protocols and the demo city."""
