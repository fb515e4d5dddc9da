"""Shipped data. NOTICE gives its credit and licence."""
