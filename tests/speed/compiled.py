"""`--compile` and the harness's own cost: `python tests/speed/compiled.py [NAME...]`, on idle cores.

NAME is any of: steps, harness, resnet. Rivals take turns in one process, and the fastest turns are compared.
"""

import collections
import contextlib
import functools
import io
import itertools
import random
import sys
import time
import warnings

import torch
from benchmark import best_matrix_rate

import cl_bench
from cl_bench.board.formats.markdown import pipe_table
from cl_bench.data.tasks import Tasks
from cl_bench.records.model import Protocol
from cl_bench.registry.catalog import Catalog
from cl_bench.running.environment import describe_environment, fixed_environment
from cl_bench.running.loop import Loop
from cl_bench.running.measuring import Recorder
from cl_bench.running.wrapper import LearnerWrapper

CPU, TURNS = torch.device("cpu"), 3
# The layers, the batch size, and the steps in a turn for eager and for compiled code.
PLAIN = [
    ((20, 40, 1), 1, 1000, 10_000),
    ((49, 32, 32, 10), 10, 1000, 10_000),
    ((784, 100, 100, 10), 10, 500, 1000),
    ((49, 200, 200, 200, 10), 400, 100, 200),
]


class Noise:
    """Labels depend on the inputs, so that no network's units die and make its arithmetic quicker."""

    def __init__(self, shape, outputs, batch_size, steps):
        self.problem = cl_bench.Problem("regression" if outputs == 1 else "classification", shape, outputs)
        self.batch_size, x = batch_size, torch.rand(steps * batch_size, *shape)
        y = x.flatten(1)[:, :outputs]
        self.made = cl_bench.Task(x, y.clone() if outputs == 1 else y.argmax(1), x[:0], y[:0, 0])

    def task(self, t):
        return self.made


class Plain:
    def __init__(self, problem, sizes):
        layers = [(torch.nn.Linear(*pair), torch.nn.ReLU()) for pair in itertools.pairwise(sizes)]
        self.net, self.loss = torch.nn.Sequential(*itertools.chain(*layers))[:-1], problem.loss
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr=1e-3)

    def learn(self, x, y):
        self.optimizer.zero_grad()
        self.loss(self.net(x), y).backward()
        self.optimizer.step()


class OwnBuffer(Plain):
    """Its list keeps it in Python."""

    def __init__(self, problem, sizes):
        super().__init__(problem, sizes)
        self.batches = collections.deque(maxlen=20)

    def learn(self, x, y):
        self.batches.append((x, y))
        old_x, old_y = random.choice(self.batches)
        super().learn(torch.cat([x, old_x]), torch.cat([y, old_y]))


class Idle:
    def __init__(self):
        self.answer = torch.zeros(1, 1)

    def learn(self, x, y):
        pass

    def predict(self, x):
        return self.answer


def in_the_harness(make, stream, engine=None, metric=None, protocol=None):
    """A function that runs one more task, and gives the seconds for each step. An `engine` asks for --compile."""
    tasks = Tasks(stream, 1, CPU, protocol=protocol)
    wrapper = LearnerWrapper(make(tasks.problem), tasks.problem)
    if engine:
        wrapper.compile(stream.batch_size, dict)
    recorders = {metric: Recorder(metric, Catalog().find("metric", metric).load()(), tasks.problem)} if metric else {}
    loop, numbers = Loop(tasks, wrapper, recorders, False), itertools.count(1)

    def turn():
        batches, started = tasks.passes(t := next(numbers)).batches, time.perf_counter()
        loop.run_task(t, evaluated=True)
        seconds = time.perf_counter() - started
        assert wrapper.engine == (engine or "torch"), wrapper.compiled.history.given_up
        return seconds / batches

    return turn


def in_avalanche(net, criterion, optimizer, stream, transform=None, buffer=None):
    """Its `Naive`, or with a buffer its `Replay`, with metrics and log off."""
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import _make_taskaware_classification_dataset, make_avalanche_dataset
    from avalanche.training import Naive, Replay

    data = torch.utils.data.TensorDataset(stream.made.train_x, stream.made.train_y)
    if buffer:
        data = _make_taskaware_classification_dataset(data, transform=transform, task_labels=0)
    (experience,) = benchmark_from_datasets(train=[data if buffer else make_avalanche_dataset(data)]).train_stream
    settings = {"model": net, "optimizer": optimizer, "criterion": criterion, "train_mb_size": stream.batch_size}
    strategy = Replay(**settings, mem_size=buffer, evaluator=None) if buffer else Naive(**settings, evaluator=None)

    def turn():
        before, started = strategy.clock.train_iterations, time.perf_counter()
        strategy.train(experience, pin_memory=False)
        return (time.perf_counter() - started) / (strategy.clock.train_iterations - before)

    return turn


def fastest(*rivals):
    """The first turn compiles, and fills the buffers."""
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        return list(map(min, zip(*[[rival() for rival in rivals] for _ in range(TURNS + 1)][1:], strict=True)))


def row(name, eager, compiled, peer=None):
    times = [f"{seconds * 1e6:,.0f}" if seconds else "" for seconds in (peer, eager, compiled)]
    return [name, *times, f"{eager / compiled:.1f}x"]


def plain_row(sizes, batch_size, few, many):
    short, long = (Noise(sizes[:1], sizes[-1], batch_size, count) for count in (few, many))
    peer = Plain(short.problem, sizes)
    found = fastest(
        in_the_harness(lambda problem: Plain(problem, sizes), short),
        in_the_harness(lambda problem: Plain(problem, sizes), long, "compiled"),
        in_avalanche(peer.net, peer.loss, peer.optimizer, short),
    )
    return row(f"{'-'.join(map(str, sizes))} with Adam, batch {batch_size}", *found)


def built_in(name, stream, protocol=None, **settings):
    def make(problem):
        return cl_bench.make_learner(name, problem, 1, **settings)

    return [in_the_harness(make, stream, engine, protocol=protocol) for engine in (None, "compiled")]


def steps():
    yield from itertools.starmap(plain_row, PLAIN)
    for name in ("replay", "der-plus-plus"):
        yield row(f"`{name}`, 784-100-100-10, batch 10", *fastest(*built_in(name, Noise((784,), 10, 10, 700))))
    make, stream = functools.partial(OwnBuffer, sizes=(784, 100, 100, 10)), Noise((784,), 10, 10, 500)
    found = fastest(*(in_the_harness(make, stream, engine) for engine in (None, "fused Adam")))
    yield row("The same network with Adam, replaying from its own list", *found)


def harness():
    for metric in (None, "online"):
        (seconds,) = fastest(in_the_harness(lambda problem: Idle(), Noise((20,), 1, 1, 10_000), metric=metric))
        yield [f"A learner that does nothing{', with `online`' * bool(metric)}", "", f"{seconds * 1e6:.1f}", "", ""]


def resnet():
    from avalanche.models import SlimResNet18
    from torchvision.transforms import v2

    stream, network = Noise((3, 32, 32), 10, 10, 14), {"use": "resnet-18", "width": 20}
    protocol = Protocol(augment=[{"use": "RandomCrop", "size": 32, "padding": 4}, {"use": "RandomHorizontalFlip"}])
    transform = v2.Compose([v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()])
    peers = [
        in_avalanche(net, stream.problem.loss, torch.optim.SGD(net.parameters(), lr=0.03), stream, transform, 20)
        for net in (SlimResNet18(10), cl_bench.make_network(network, stream.problem, 1))
    ]
    *ours, with_its_own, with_ours = fastest(*built_in("replay", stream, protocol, network=network, buffer=20), *peers)
    yield row("`replay`, slim ResNet-18, batch 10, augmented", *ours, with_its_own)
    yield row("The same, where Avalanche is given our network in place of its `SlimResNet18`", *ours, with_ours)


if __name__ == "__main__":
    parts = {"steps": steps, "harness": harness, "resnet": resnet}
    with fixed_environment(CPU, None):
        rows = [found for name in sys.argv[1:] or parts for found in parts[name]()]
        machine = describe_environment(CPU) | {"matrix rate": f"{best_matrix_rate() / 1e9:.0f} GFLOP/s"}
    header = ["Learner", "Avalanche, µs", "Eager, µs", "Compiled, µs", "Eager over compiled"]
    print(pipe_table(header, rows, [True, False, False, False, False]))
    print("\n" + "; ".join(f"{key}: {value}" for key, value in machine.items()))
