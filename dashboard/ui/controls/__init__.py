"""Widgets, and the forms and selectors that are built from them."""
