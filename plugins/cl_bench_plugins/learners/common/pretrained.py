"""The network on which methods for pretrained models were published."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

import cl_bench

Network = str | Mapping[str, Any] | Callable[[cl_bench.Problem, int], nn.Module]
VIT_B: Mapping[str, Any] = {"use": "timm", "model": "vit_base_patch16_224.augreg_in21k"}
