"""Denoise low-rank matrices under noise that differs by row and by column."""
