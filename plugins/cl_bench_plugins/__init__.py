"""The built-in plugins, registered as any other package's would be.

Classes are named by string, so that listing them imports nothing.
"""

from importlib.resources import files

import cl_bench


@cl_bench.hookimpl
def clbench_streams() -> dict[str, str]:
    return {
        "permuted-mnist": "cl_bench_plugins.streams.permuted_mnist:PermutedMnist",
        "slowly-changing-regression": "cl_bench_plugins.streams.slowly_changing_regression:SlowlyChangingRegression",
    }


@cl_bench.hookimpl
def clbench_learners() -> dict[str, str]:
    return {
        "attention": "cl_bench_plugins.learners.attention:Attention",
        "backprop": "cl_bench_plugins.learners.backprop:Backprop",
        "continual-backprop": "cl_bench_plugins.learners.continual_backprop:ContinualBackprop",
        "knn": "cl_bench_plugins.learners.knn:NearestNeighbours",
        "maml": "cl_bench_plugins.learners.maml:Maml",
        "query-only": "cl_bench_plugins.learners.query_only:QueryOnly",
    }


@cl_bench.hookimpl
def clbench_metrics() -> dict[str, str]:
    return {
        "backward": "cl_bench_plugins.metrics.scores:Backward",
        "effective-rank": "cl_bench_plugins.metrics.effective_rank:EffectiveRank",
        "forward": "cl_bench_plugins.metrics.scores:Forward",
        "online": "cl_bench_plugins.metrics.scores:Online",
        "retention": "cl_bench_plugins.metrics.scores:Retention",
    }


@cl_bench.hookimpl
def clbench_suites() -> dict[str, str]:
    shipped = files("cl_bench_suites").iterdir()
    return {path.name.removesuffix(".yaml"): str(path) for path in shipped if path.name.endswith(".yaml")}
