"""Learners: what the leaderboard ranks."""

from abc import ABC, abstractmethod

import torch


class Learner(ABC):
    """Built as `Learner(problem, seed, **parameters)`, with no call to `super().__init__()`.

    It is given copies of the examples, which it may keep or overwrite. These optional methods are called, in this
    order, on a row that is told of boundaries. Defining one gives a row boundaries, as `needs_boundaries = True` does.

    - `expect_boundaries()`: once, after the constructor.
    - `on_boundary()`: before each task but the first.
    - `on_task_start(task)`: before each task, with a `TrainingTask`. Nothing has yet been measured in it.
    - `needs_batches`: if it is false by then, `learn` does nothing in this task, and the passes may be left out.
    - `learn_task(task)`: in place of `learn`, to run its own loop over `task.batches()`. If it returns True it is
      called again, and a run can be saved between calls. So a long task is best learned a pass at a time.
    - `on_epoch(epoch)`: before each pass, counted from 1.
    - `review_task(batches)`: the finished task again, as plain `(x, y)` batches. The leaderboard notes it.
    - `on_task_end()`: before the finished task is measured.
    - `train_more()`: until it returns False. A run can be saved between calls, so long work belongs here.

    These optional members need no boundaries:

    - `set_task(t)`: under task labels, called before it learns or predicts task t's examples, perhaps many times.
    - `on_frozen_features`: on its class, true or a class method of its settings. It trains no network, and is given the
      features of its row's `network` as its inputs, if it has one. A benchmark's default counts if it is pretrained,
      which a network says by `pretrained`, on its class or as a parameter, or by a file as `weights`.
    - `takes_tokens`: whether it can take token ids. By default it can if it holds an `nn.Embedding` once built.
    - `augments`: if true, it gets plain batches and must call `problem.augment`, so that each replay is a new draw.
    - `support_size`, `predict_with_support(x, support_x, support_y)`: to predict from examples that a metric gives it.
    - `learn_block(x, y, batch_size, predict)`: learns many batches, alike wherever blocks are cut. If `predict`, it
      returns its prediction for each before learning it. Task labels, augmentation and overriding `learn` or `predict`
      turn it off.
    - `features(x)`: a dict of each hidden layer's activations.
    - `final_layer(x, support)`: a tuple of tensors, and a differentiable function of them that gives the prediction.
      `support` is `(support_x, support_y)` or None.
    - `report()`: a dict of numbers, recorded as `report/<key>` at each evaluation.
    - `state_dict()`, `load_state_dict(state)`: for state that the harness cannot save by itself.
    - `example_attributes`: on its class or a helper's, the attributes that hold stored examples, or `()` for none.
    - `keeps_every_example`: on its class. Its rows are then references, which bound the others and have no rank.
    - `engine`: a word shown beside its training time.
    """

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        """Learns from one batch. A learner that has `learn_task` need not have this."""
        raise NotImplementedError(f"{type(self).__name__} has no learn(x, y)")

    @abstractmethod
    def predict(self, x: torch.Tensor) -> torch.Tensor:
        """Class scores or values, `(n, outputs)`, under `no_grad` and in eval mode. It must not change the learner.

        Minus infinity rules a class out. With `on_task_start` or `learn_task`, it may score only the classes seen so
        far, if those are 0, 1, 2 and so on. Many examples may come in several calls.
        """
