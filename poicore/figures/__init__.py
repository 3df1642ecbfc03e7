"""Figures for print, and the colours, shapes and layout that the dashboard shares with them."""
