"""Explanations: their findings, their views, bypassed mechanisms and t-SNE."""
