"""Avalanche, both ways."""
