"""The base of learners that train a network by gradient descent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import torch
from pydantic import Field, PositiveInt
from torch import nn

from cl_bench.errors import InputError, unknown
from cl_bench.interfaces.learner import Learner
from cl_bench.interfaces.problem import Problem
from cl_bench.interfaces.training import TrainingTask
from cl_bench.registry.networks import MLP, catalog_in_use, name_and_parameters
from cl_bench.toolkit import networks
from cl_bench.toolkit.competition import ProblemAmongClasses, compete
from cl_bench.toolkit.mlp import Activation, Init
from cl_bench.toolkit.schedules import Schedule, Shape, read_schedule
from cl_bench.toolkit.tracing import Trace, head_parameters

Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Optimizer = Literal["adam", "adamw", "sgd"]
LossOver = Literal["all", "seen", "task"]
Parameters = dict[nn.Parameter, tuple[torch.Size, bool]]  # Each with its shape, and whether it is trained.


class GradientLearner(Learner):
    """One step of the optimiser on each batch's `loss`. A subclass changes `loss`, or `learn`.

    Its constructor takes `**training` and passes that on, and so has all the parameters here. It may change `net` at
    any time, best in `on_task_start`: add or replace layers, give the head more rows, freeze or thaw.

    Args:
        network: A network's name, or a mapping of `use` and its parameters. From Python, also a function of
            `(problem, seed)`.
        hidden: For `mlp`, the widths of its dense layers.
        channels: For `mlp` on images, the widths of the convolutions in front.
        activation: For `mlp`, what follows each hidden layer.
        init: For `mlp`, how its weights are drawn. `torch` is as torch's own layers do.
        optimizer: torch's Adam, AdamW or SGD.
        lr: The learning rate.
        head_lr: That of the head, if it differs. The head is the last dense layer, with any that read the same input.
        momentum: For `sgd`.
        weight_decay: So much of each weight is added to its gradient. Under `adamw` it is taken off the weight itself,
            times the learning rate.
        clip: The longest that the whole gradient may be.
        schedule: `constant`, `cosine`, or `{use: step, milestones: [...], factor: 0.1}`. A cosine falls to zero over
            each task, and needs boundaries. With a `length` it falls over so many updates, and then starts again. In
            any of the three, `warmup: N` rises in a line over the first N updates, or all of a shorter task that the
            schedule spans. With `unit: epoch` all of these count a task's passes, which needs boundaries. So does
            `out_of: N`, which takes the milestones to be for a task of N, and moves them in proportion to the real
            task's length. `quarter-cosine` is CODA-Prompt's fall over each task's passes.
        loss_over: The classes that compete in the training loss: `all`, those `seen` up to this task, or this `task`'s.
            Under `task`, a replayed example of another class competes among those seen. The last two need boundaries.
            Predictions are unchanged.
        renew_optimizer: A new optimiser, and a new start of the schedule, in each task. It needs boundaries.

    Attributes:
        problem: The problem. Its `loss` follows `loss_over`.
        net: The network.
        optimizer: Clipping and the schedule are part of its `step`. One of your own may take its place, without them.
    """

    augments = True

    def __init__(
        self,
        problem: Problem,
        seed: int,
        *,
        network: str | Mapping[str, Any] | Callable[[Problem, int], nn.Module] = MLP,
        hidden: Sequence[PositiveInt] = (100, 100),
        channels: Sequence[PositiveInt] = (),
        activation: Activation = "relu",
        init: Init = "xavier",
        optimizer: Optimizer = "adam",
        lr: Rate = 1e-3,
        head_lr: Rate | None = None,
        momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        weight_decay: Rate = 0.0,
        clip: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None,
        schedule: Shape | dict[str, Any] = "constant",
        loss_over: LossOver = "all",
        renew_optimizer: bool = False,
    ) -> None:
        for name, value, choices in (("optimizer", optimizer, Optimizer), ("loss_over", loss_over, LossOver)):
            if value not in get_args(choices):
                raise InputError(unknown(name, value, get_args(choices)))
        if momentum and optimizer != "sgd":
            raise InputError(f"momentum is for optimizer: sgd. With {optimizer}, give this row momentum: 0")
        if isinstance(network, nn.Module):
            raise InputError("network must make a module from (problem, seed), as in lambda problem, seed: MyNet()")
        if not callable(network):
            name, parameters = name_and_parameters(network)
            shape = {"hidden": hidden, "channels": channels, "activation": activation, "init": init}
            network = networks.recipe(name, parameters, catalog_in_use(), shape if name == MLP else {})
            activation = parameters.get("activation", activation)
        settings: dict[str, Any] = {
            "optimizer": optimizer,
            "lr": lr,
            "momentum": momentum,
            "weight_decay": weight_decay,
            "clip": clip,
        }
        # Under one name, since a subclass may use any plain one, such as `clip`, for something of its own.
        training = self._training = _Training(
            network, settings, read_schedule(schedule), renew_optimizer, head_lr, loss_over
        )
        if renew_optimizer or training.schedule.unit == "epoch" or training.needs_task:
            self.needs_boundaries = True
        if loss_over != "all":
            training.left_out = torch.zeros(problem.outputs, problem.outputs, dtype=torch.bool, device=problem.device)
            problem = ProblemAmongClasses.of(problem, training.left_out)
        self.problem, self.activation = problem, activation
        self.net = self.fresh_network(seed)
        # With the settings, which a saved state replaces whole: one that lacks this brings other parameters.
        settings["parameters"] = _parameters_of(self.net)
        if not _trained(_parameters_of(self.net)):
            raise InputError("its network has no parameter to train")
        self.optimizer = training.made = self.optimizer_for_net()

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        """Augments the batch, and descends on its `loss`."""
        self.descend(self.loss(self.problem.augment(x), y))

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """What is minimised on a batch, which is augmented already."""
        return self.problem.loss(self.net(x), y)

    def descend(self, loss: torch.Tensor) -> None:
        """One step of the optimiser, which first takes up any weights that `net` has gained."""
        self.follow_network()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        """The network's outputs. If its head lacks some classes as yet, override this to add minus infinity."""
        return self.net(x)

    def on_task_start(self, task: TrainingTask) -> None:
        """Fits the schedule and `loss_over` to the task. Change `net` first, and then call this.

        The optimiser and the schedule start again if what is trainable has changed, or if `renew_optimizer` asks.
        """
        training = self._training
        if self.follow_network() or (training.renews_optimizer and task.number > 1 and not training.is_renewed):
            groups, in_net = getattr(self.optimizer, "param_groups", []), set(self.net.parameters())
            if all(parameter in in_net for group in groups for parameter in group["params"]):
                self.reset_optimizer()
            else:  # A new one would not train what a subclass has added to this.
                self.optimizer.state.clear()
                training.updates = 0
        training.is_renewed = False
        self.span_schedule(task.steps, task.epochs)
        if training.left_out is not None:
            if task.classes is None or task.seen_classes is None:
                raise InputError("loss_over needs a stream that gives each task's classes, in `task_classes`")
            compete(training.left_out, task.seen_classes)
            if training.loss_over == "task":
                compete(training.left_out, task.classes)

    def on_boundary(self) -> None:
        """Under `renew_optimizer`, makes a new optimiser."""
        if self._training.renews_optimizer:
            self.reset_optimizer()
            self._training.is_renewed = True

    def on_epoch(self, epoch: int) -> None:
        """Moves on a schedule that counts passes."""
        self._training.passes = epoch - 1

    def follow_network(self) -> bool:
        """Takes up any change to `net`'s parameters, and tells whether the trainable ones have changed.

        `descend` and `on_task_start` call it. A `loss` that uses state for each weight should call it first.
        """
        now = _parameters_of(self.net)
        before = self._training.optimizer.setdefault("parameters", now)
        if now == before:
            return False
        self._training.optimizer["parameters"] = now
        if isinstance(self.optimizer, torch.optim.Optimizer):
            self._update_groups(before, now)
        self.on_network_change()
        return _trained(now) != _trained(before)

    def on_network_change(self) -> None:
        """Called once `net`'s parameters are found to have changed. Override it to fit your own state to them."""

    def fresh_network(self, seed: int) -> nn.Module:
        """A new, untrained network of this learner's kind."""
        return networks.build(self._training.network, self.problem, seed)

    def optimizer_for_net(self) -> Any:
        """A new optimiser. Clipping and the schedule are part of its `step`."""
        settings, head = self.optimizer_settings(), self.at_head_lr()
        body = [p for p in self.net.parameters() if p.requires_grad and p not in head]
        groups: list[dict[str, Any]] = [{"params": body}]
        if settings["head_lr"] is not None:
            groups.append({"params": list(head), "lr": settings["head_lr"]})
        kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[settings["optimizer"]]
        momentum = {"momentum": settings["momentum"]} if settings["momentum"] else {}
        made = kind(groups, lr=settings["lr"], weight_decay=settings["weight_decay"], **momentum)
        if settings["clip"] or settings["is_scheduled"] or self._training.needs_task:
            made.register_step_pre_hook(self._training.before_step)
        return made

    def optimizer_settings(self) -> dict[str, Any]:
        """`optimizer`, `lr`, `head_lr`, `momentum`, `weight_decay`, `clip`, `loss_over` and `is_scheduled`."""
        training = self._training
        more = {"head_lr": training.head_lr, "loss_over": training.loss_over}
        given = {name: value for name, value in training.optimizer.items() if name != "parameters"}
        return given | more | {"is_scheduled": not training.schedule.is_constant}

    def at_head_lr(self) -> dict[torch.Tensor, float]:
        """For a subclass that makes its own step: each parameter that trains at `head_lr`, with that rate."""
        rate = self._training.head_lr
        return {} if rate is None else dict.fromkeys(head_parameters(self.net, self.problem), rate)

    def reset_optimizer(self) -> None:
        """Forgets the optimiser's moments, and starts a schedule over updates again."""
        self.follow_network()
        self._training.updates = 0
        if isinstance(self.optimizer, torch.optim.Optimizer) and self.optimizer is not self._training.made:
            self.optimizer.state.clear()
        else:
            self.optimizer = self._training.made = self.optimizer_for_net()

    def use_schedule(self, schedule: str | Mapping[str, Any]) -> None:
        """Another schedule, as for a later stage of training. Follow it with `reset_optimizer` and `span_schedule`."""
        self._training.schedule = read_schedule(schedule)

    def span_schedule(self, updates: int, passes: int) -> None:
        """Starts a schedule that spans the task, over so many. For a subclass whose updates are not the task's."""
        training = self._training
        if training.needs_task:
            training.span = max(1, passes if training.schedule.unit == "epoch" else updates)
        if training.schedule.spans_task:
            training.updates = 0

    def advance_schedule(self) -> float:
        """For a subclass that makes its own step: counts an update, and gives the factor on its learning rate."""
        return self._training.advance()

    def activations(self, x: torch.Tensor) -> list[torch.Tensor]:
        """The input, what each hidden layer hands on, and the prediction."""
        trace = Trace(self.net, x)
        return [x, *trace.hidden(), trace.output]

    def features(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        """Each hidden layer's activations, by name."""
        return {f"hidden-{depth}": h for depth, h in enumerate(self.activations(x)[1:-1], start=1)}

    def final_layer(self, x: torch.Tensor, support: Any) -> tuple[tuple[torch.Tensor, ...], Callable]:
        """The head's parameters, and the prediction as a function of them."""
        return Trace(self.net, x).final_layer()

    def _update_groups(self, before: Parameters, now: Parameters) -> None:
        """A new or resized parameter gets a fresh state in the optimiser, and the others keep theirs."""
        optimizer, groups = self.optimizer, self.optimizer.param_groups
        known = {parameter for group in groups for parameter in group["params"]}
        # A layer that is taken out of `net` and kept as an attribute may still be in use.
        held = {p for value in vars(self).values() if isinstance(value, nn.Module) for p in value.parameters()}
        gone = (known & before.keys()) - held
        for parameter in gone | {p for p, (shape, _) in before.items() if p.shape != shape}:
            optimizer.state.pop(parameter, None)
        for group in groups:
            group["params"] = [parameter for parameter in group["params"] if parameter not in gone]
        is_usual = optimizer is self._training.made
        head = self.at_head_lr() if is_usual else {}
        # A subclass's own optimiser may be meant for a part of the network, so it only takes up replacements.
        for parameter in _trained(now):
            if parameter not in known and (is_usual or (gone and parameter not in before)):
                groups[parameter in head]["params"].append(parameter)


def _parameters_of(net: nn.Module) -> Parameters:
    return {parameter: (parameter.shape, parameter.requires_grad) for parameter in net.parameters()}


def _trained(parameters: Parameters) -> dict[nn.Parameter, torch.Size]:
    return {parameter: shape for parameter, (shape, is_trained) in parameters.items() if is_trained}


@dataclass
class _Training:
    network: networks.Recipe
    optimizer: dict[str, Any]  # Its settings, and the network's `parameters` as they last were.
    schedule: Schedule
    renews_optimizer: bool
    head_lr: float | None
    loss_over: LossOver
    left_out: torch.Tensor | None = None  # The problem's. It is here too, since a problem is not saved.
    made: Any = None  # The optimiser that was made from those settings.
    is_renewed: bool = False  # Since the last task's end.
    span: int = 0  # The task's updates or passes, once it has been told of one.
    updates: int = 0
    passes: int = 0

    @property
    def needs_task(self) -> bool:
        return self.schedule.spans_task or self.loss_over != "all"

    def advance(self) -> float:
        if not self.span and self.needs_task:
            raise InputError(
                "loss_over, and a cosine with no length, need GradientLearner's on_task_start to be called. "
                "If you override it, call super().on_task_start(task)"
            )
        if self.schedule.is_constant:
            return 1.0
        self.updates += 1
        return self.schedule.at(self.passes if self.schedule.unit == "epoch" else self.updates - 1, self.span)

    def before_step(self, optimizer: torch.optim.Optimizer, *arguments: Any) -> None:
        groups = optimizer.param_groups
        if limit := self.optimizer["clip"]:
            nn.utils.clip_grad_norm_([parameter for group in groups for parameter in group["params"]], limit)
        factor = self.advance()
        for group in () if self.schedule.is_constant else groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
