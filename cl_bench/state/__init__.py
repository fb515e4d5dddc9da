"""Saving and restoring a run without pickle: plain data as JSON, tensors and arrays as raw memory."""
