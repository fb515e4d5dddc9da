"""Built-in learners, in plain torch. Their compiled equivalents are in `cl_bench_plugins.kernels`."""
