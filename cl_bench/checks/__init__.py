"""The conformance checks, shared by `clbench check` and pytest."""
