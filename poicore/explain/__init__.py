"""What pages and figures show of an explanation: its numbers and sentences, bypassed mechanisms, and t-SNE."""
