"""Both engines' scores over the paper's first 50 tasks: `python tests/speed/engines.py`. It is slow, and resumes."""

import cl_bench
from cl_bench.suite.options import Options
from cl_bench.suite.plan import make_plan

if __name__ == "__main__":
    plain = [f"{planned.row.label}.engine=torch" for planned in make_plan("paper", Options()).rows]
    means = {}
    for engine, overrides in {"numba": [], "torch": plain}.items():
        frame = cl_bench.run("paper", out=f"results/engines/{engine}", tasks=50, seeds=20, set=overrides).measurements
        means[engine] = frame.groupby(["benchmark", "learner", "metric"], sort=False).value.mean().unstack(sort=False)
    print("| row | forward, numba | forward, torch | backward, numba | backward, torch |\n|:--|--:|--:|--:|--:|")
    for row in means["numba"].index:
        cells = [f"{means[engine].loc[row, metric]:.4f}" for metric in ("forward", "backward") for engine in means]
        print(f"| {'/'.join(row)} | {' | '.join(cells)} |")
