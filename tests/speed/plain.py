"""The loops that a researcher would write: eager torch, autograd and default Adam. Speed is a ratio to these.

Each takes a problem and a row's settings, and returns a function that learns one batch.
"""

import math
import random

import torch
from torch import nn
from torch.nn import functional

import cl_bench


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def backprop(problem, settings):
    net = cl_bench.network(problem, 0, settings["hidden"])
    optimizer = torch.optim.Adam(net.parameters(), lr=settings["lr"])
    return lambda x, y: descend(optimizer, problem.loss(net(x), y))


def continual_backprop(problem, settings):
    """It keeps torch's one step count, so it does a little less than the real method."""
    layers = [module for module in cl_bench.network(problem, 0, settings["hidden"]) if isinstance(module, nn.Linear)]
    optimizer = torch.optim.Adam([p for layer in layers for p in layer.parameters()], lr=settings["lr"])
    traces = [torch.zeros(3, width) for width in settings["hidden"]]
    owed, decay = [0.0] * len(traces), settings["decay"]

    def learn(x, y):
        hidden = [x.flatten(1)]
        for layer in layers[:-1]:
            hidden.append(layer(hidden[-1]).relu())
        descend(optimizer, problem.loss(layers[-1](hidden[-1]), y))
        with torch.no_grad():
            for depth, h in enumerate(hidden[1:]):
                (age, mean, utility), into, out = traces[depth], layers[depth], layers[depth + 1]
                age += 1
                correction = 1 - decay**age
                mean.lerp_(h.mean(0), 1 - decay)
                spread = (h - mean / correction).abs().mean(0)
                utility.lerp_(out.weight.abs().mean(0) * spread / into.weight.abs().mean(1), 1 - decay)
                eligible = (age > settings["maturity"]).nonzero()[:, 0]
                count, owed[depth] = divmod(owed[depth] + settings["replacement_rate"] * len(eligible), 1)
                if count:
                    units = eligible[(utility / correction)[eligible].topk(int(count), largest=False).indices]
                    bound = math.sqrt(6 / into.in_features)
                    into.weight[units] = torch.empty(len(units), into.in_features).uniform_(-bound, bound)
                    into.bias[units] = out.weight[:, units] = traces[depth][:, units] = 0
                    for moment in ("exp_avg", "exp_avg_sq"):
                        optimizer.state[into.weight][moment][units] = optimizer.state[into.bias][moment][units] = 0
                        optimizer.state[out.weight][moment][:, units] = 0

    return learn


def in_context(problem, settings, parameters, predict):
    optimizer = torch.optim.Adam(parameters, lr=settings["lr"])
    buffer = torch.zeros(0, problem.inputs + problem.outputs)

    def learn(x, y):
        nonlocal buffer
        labels = functional.one_hot(y, problem.outputs).float() if problem.kind == "classification" else y
        examples = torch.cat([x.flatten(1), labels], dim=1)
        buffer = torch.cat([buffer, examples])[-settings["support"] - 1 :]
        if len(buffer) > 1:
            descend(optimizer, problem.loss(predict(x[-1:].flatten(1), buffer[:-1]), y[-1:]))

    return learn


def query_only(problem, settings):
    width = problem.inputs + problem.outputs * settings["label_input"]
    scorer = cl_bench.network(cl_bench.Problem("regression", (problem.inputs + width,), 1), 0, settings["hidden"])

    def predict(query, support):
        scores = scorer(torch.cat([query.expand(len(support), -1), support[:, :width]], dim=1)).T
        return (scores.softmax(1) if settings["softmax"] else scores) @ support[:, problem.inputs :]

    return in_context(problem, settings, scorer.parameters(), predict)


def attention(problem, settings):
    width = problem.inputs + problem.outputs
    layers = nn.ModuleList(nn.ModuleList(nn.Linear(width, width) for _ in "qkv") for _ in range(settings["layers"]))

    def predict(query, support):
        z = torch.cat([support, functional.pad(query, (0, problem.outputs))])
        for q, k, v in layers:
            z = z + (q(z) @ k(z).T / math.sqrt(width)).softmax(1) @ v(z)
        return z[-1:, problem.inputs :]

    return in_context(problem, settings, layers.parameters(), predict)


def maml(problem, settings):
    parameters = list(cl_bench.network(problem, 0, settings["hidden"]).parameters())
    optimizer = torch.optim.Adam(parameters, lr=settings["lr"])
    buffer, parts, split = [], settings["parts"], settings["support"]
    run, coins = split + settings["queries"], random.Random(0)

    def loss(weights, h, y):
        for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            h = functional.linear(h, weight, bias).relu()
        return problem.loss(functional.linear(h, *weights[-2:]), y)

    def update():
        total, length = 0, len(buffer) // parts
        for part in range(parts):
            start = part * length + coins.randrange(length - run + 1)
            x, y = map(torch.stack, zip(*buffer[start : start + run], strict=True))
            weights = parameters
            for _ in range(settings["inner_steps"]):
                gradients = torch.autograd.grad(loss(weights, x[:split], y[:split]), weights, create_graph=True)
                weights = [w - settings["inner_lr"] * g for w, g in zip(weights, gradients, strict=True)]
            total = total + loss(weights, x[split:], y[split:])
        descend(optimizer, total / parts)
        learn.updates += 1

    def learn(x, y):
        for index in range(len(x)):
            is_due = is_kept = coins.random() < settings["keep"]
            if is_kept:
                buffer.append((x[index].flatten(), y[index]))
                del buffer[: -settings["buffer"]]
            if settings["update_probability"] is not None:
                is_due = coins.random() < settings["update_probability"]
            if is_due and len(buffer) >= parts * run:
                update()

    learn.updates = 0
    return learn


LOOPS = {
    "backprop": backprop,
    "continual-backprop": continual_backprop,
    "query-only": query_only,
    "attention": attention,
    "maml": maml,
}
