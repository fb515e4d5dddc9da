"""Any model of timm's."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.encoders import timm_models
from cl_bench_plugins.networks.images import image_shape

_OVERSHOOT = 0.5  # Augmentation and generated images may leave [0, 1] by a little.


class Timm(nn.Module):
    """The body of one of timm's models, with a new linear head. It needs the extra `pretrained`.

    Source: Wightman (2019), "PyTorch Image Models".

    A name with a tag, such as resnet18.a1_in1k, has those weights unless `pretrained` is false. They come from the
    hub's commit `revision`. `weights` reads them from a file instead, which must fill the whole body. `frozen` trains
    the head alone, and keeps the body's batch statistics fixed too. `lora: {rank: 8, targets: [query, value]}` trains
    the head and a `cl_bench.Lora`, which also takes `scale` and `dropout`.

    A trained model gets images at its own size, in three channels, and with the mean and deviation that it was
    trained with, in place of any that the stream has applied. An untrained one gets them as they are, unless it takes
    only one size. `size` gives another. The shorter side is resized, bicubically, and the middle is kept. `options` go
    to `timm.create_model`.
    """

    former_defaults: ClassVar = {"pretrained": False}

    @classmethod
    def version(cls, settings: dict[str, Any]) -> int:
        return 2 if settings["pretrained"] or settings["weights"] or settings["size"] else 1

    @classmethod
    def pin_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        model, weights = settings.get("model", "resnet18"), settings.get("weights")
        if weights:
            return {}
        if not _is_pretrained(model, settings.get("pretrained"), settings.get("frozen", False)):
            return {"pretrained": False}
        model = timm_models.with_tag(model)
        revision = timm_models.revision_of(model, settings.get("revision", ""))
        return {"model": model, "pretrained": True, "revision": revision}

    @classmethod
    def stand_in(cls, settings: dict[str, Any] | None) -> dict[str, Any] | None:
        """For `clbench check`, in place of any ViT."""
        if settings is not None and not settings.get("model", "").startswith("vit_"):
            return None
        # With timm's usual first weights, the features would hardly depend on the image.
        options = {"patch_size": 4, "embed_dim": 32, "depth": 5, "num_heads": 2, "weight_init": "jax"}
        return {"model": "vit_tiny_patch16_224", "size": 8, "options": options}

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        model: str = "resnet18",
        pretrained: bool | None = None,
        frozen: bool = False,
        weights: Path | None = None,
        size: PositiveInt | None = None,
        options: dict[str, Any] | None = None,
        revision: str = "",
        lora: cl_bench.Lora.Settings | None = None,
    ) -> None:
        super().__init__()
        colours, *sides = image_shape(problem, "timm")
        self.is_trained = weights is not None or _is_pretrained(model, pretrained, frozen)
        if self.is_trained and colours not in (1, 3):
            raise cl_bench.NotApplicable(f"a trained model takes grey or colour images, not {colours} channels")
        takes_one_size = timm_models.takes_one_size(model, revision)
        shape = {"in_chans": 3 if self.is_trained else colours} | ({"img_size": size} if takes_one_size else {})
        self.body = timm_models.create(model, self.is_trained, weights, revision, **shape | (options or {}))
        known = self.body.pretrained_cfg
        own_size = getattr(getattr(self.body, "patch_embed", None), "img_size", None) or known["input_size"][1:]
        self.size = [size, size] if size else list(own_size) if self.is_trained or takes_one_size else sides
        self.register_buffer("mean", torch.tensor(known["mean"])[:, None, None])
        self.register_buffer("std", torch.tensor(known["std"])[:, None, None])
        self.streams_normalization = problem.normalization
        self.head = nn.Linear(getattr(self.body, "head_hidden_size", self.body.num_features), problem.outputs)
        self.frozen = frozen
        self.body.requires_grad_(not frozen)
        if lora:
            cl_bench.Lora(self, **vars(lora))
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.body.train(mode and not self.frozen)
        return self

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with cl_bench.quick_dense_layers(x.device, self.body.num_features):
            features = self.body(self.prepare(x))
        return self.head(features)

    def prepare(self, x: torch.Tensor) -> torch.Tensor:
        """The images as the body takes them."""
        if self.is_trained:
            x = self._plain(x)
        if list(x.shape[2:]) != self.size:
            x = _resized(x, self.size)
        if self.is_trained:
            x = (x - self.get_buffer("mean")) / self.get_buffer("std")
        return x

    def _plain(self, x: torch.Tensor) -> torch.Tensor:
        if self.streams_normalization:
            mean, std = (x.new_tensor(values)[:, None, None] for values in self.streams_normalization)
            x = x * std + mean
        # Not in training, where it would wait for a GPU in every batch.
        if not self.training and len(x) and (x - 0.5).abs().max() > 0.5 + _OVERSHOOT:
            raise cl_bench.InputError(
                f"a trained model normalises images by itself, so it needs them from 0 to 1, and these go from "
                f"{x.min():.3g} to {x.max():.3g}. A stream that normalises must say how, in its `normalization`"
            )
        return x


def _is_pretrained(model: str, pretrained: bool | None, frozen: bool) -> bool:
    if pretrained is not None or timm_models.names_weights(model):
        return pretrained is not False
    if frozen:
        raise cl_bench.InputError(
            f"frozen would keep the random weights of {model!r}. Name trained ones by their tag, as in "
            "resnet18.a1_in1k, or give `weights`. If you mean random ones, write pretrained: false."
        )
    return False


def _resized(x: torch.Tensor, size: list[int]) -> torch.Tensor:
    """With its proportions: the middle of it that has those of `size`."""
    scale = min(side / wanted for side, wanted in zip(x.shape[2:], size, strict=True))
    for dimension, wanted in enumerate(size, start=2):
        kept = max(1, round(wanted * scale))
        x = x.narrow(dimension, (x.shape[dimension] - kept) // 2, kept)
    return functional.interpolate(x, size, mode="bicubic", antialias=True)
