"""Whether a step of each Avalanche strategy takes as long after 1,000 experiences as near the start.

Usage: python tests/speed/avalanche_growth.py [STRATEGY...]

It prints the median CPU time of the process for one experience, divided by its steps, in three windows.
"""

import statistics
import sys
import time

import torch

import cl_bench
from cl_bench.state.capture import capture
from cl_bench_plugins.avalanche.learner import Avalanche

PROBLEM = cl_bench.Problem("classification", (49,), 10)
EXPERIENCES, STEPS, BATCH = 1000, 2, 10
WINDOWS = [(21, 70), (451, 500), (951, 1000)]
# EWC in its default mode, GEM and Cumulative revisit every past experience in each one, so they are left out.
OPTIONS = {
    "Naive": {},
    "AGEM": {},
    "CWRStar": {},
    "DER": {},
    "ER_ACE": {},
    "EWC": {"mode": "online", "decay_factor": 0.9},
    "FromScratchTraining": {},
    "GDumb": {"train_mb_size": 100},
    "LwF": {},
    "MAS": {},
    "MER": {"n_inner_steps": 1, "batch_size_mem": 1},
    "MIR": {},
    "Replay": {},
    "SynapticIntelligence": {},
}


def row(name):
    torch.manual_seed(0)
    learner = Avalanche(PROBLEM, 0, name, OPTIONS[name], experience_size=STEPS * BATCH, hidden=[32])
    milliseconds, sizes = [], []
    for experience in range(1, EXPERIENCES + 1):
        # Two classes at a time, since MIR replays only those that its last minibatch lacked.
        x, y = torch.rand(STEPS, BATCH, 49), (2 * experience + torch.randint(2, (STEPS, BATCH))) % 10
        started = time.process_time()
        for batch in zip(x, y, strict=True):
            learner.learn(*batch)
        milliseconds.append(1000 * (time.process_time() - started) / STEPS)
        if experience in (WINDOWS[1][1], EXPERIENCES):
            sizes.append(f"{capture(learner).size / 1000:,.0f}")
    medians = [f"{statistics.median(milliseconds[first - 1 : last]):.1f}" for first, last in WINDOWS]
    return [f"`{name}`", *medians, *sizes]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    windows = [f"ms, {first}-{last}" for first, last in WINDOWS]
    print(f"| Strategy | {' | '.join(windows)} | kB at {WINDOWS[1][1]} | kB at {EXPERIENCES} |\n|:--|{'--:|' * 5}")
    for strategy in sys.argv[1:] or OPTIONS:
        print(f"| {' | '.join(row(strategy))} |", flush=True)
