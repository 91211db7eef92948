"""Figures and files to take away."""
