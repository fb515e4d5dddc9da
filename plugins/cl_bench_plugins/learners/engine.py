"""The switch between a learner's plain torch code and its compiled kernel."""

from functools import partial
from importlib import import_module
from types import ModuleType

import cl_bench
from cl_bench_plugins.learners.parameters import Engine


class WithKernel(cl_bench.Learner):
    """A learner whose class names, as `kernel_name`, its module in `cl_bench_plugins.kernels`.

    A kernel works on the learner's own attributes, so the two engines share all their state.
    """

    kernel_name: str
    kernel: ModuleType | None

    def suits_kernel(self) -> bool:
        """A subclass may change the method, which the kernel would not know."""
        return "kernel_name" in vars(type(self))

    def choose_engine(self, engine: Engine, problem: cl_bench.Problem, covered: bool = True) -> None:
        compiled = engine == "auto" and covered and self.suits_kernel() and problem.device.type == "cpu"
        self.kernel = import_module(f"cl_bench_plugins.kernels.{self.kernel_name}") if compiled else None
        self.engine = self.kernel.ENGINE if self.kernel else "torch"
        if self.kernel:
            self.learn_block = partial(self.kernel.learn_block, self)
