"""What `clbench new` writes."""
