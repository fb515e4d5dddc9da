"""Running timm's own vision transformers with prompts, prefixes and adapters."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from cl_bench.errors import NotApplicable
from cl_bench.interfaces.problem import Problem
from cl_bench.toolkit.dense import quick_dense_layers

Prefix = tuple[torch.Tensor, torch.Tensor]


def require_vit(net: nn.Module, problem: Problem) -> Any:
    """The network's ViT, which has `embed_dim` and `blocks`. Any network that `vit_features` cannot run is refused.

    The network is a `VisionTransformer` of timm's, or has one as its `body`, with a `head`. If it changes its images
    first, it does so in a method `prepare(x)`.
    """
    vit: Any = getattr(net, "body", net)
    if not any(kind.__name__ == "VisionTransformer" for kind in type(vit).__mro__):
        raise NotApplicable(
            f"it needs one of timm's ViTs, and this network is a {type(vit).__name__}. "
            "One is network: {use: timm, model: vit_tiny_patch16_224.augreg_in21k_ft_in1k}"
        )
    x = torch.rand(1, *problem.input_shape, generator=torch.Generator().manual_seed(0)).to(problem.device)
    was_training = net.training
    with torch.no_grad(), torch.autocast(problem.device.type, enabled=False):
        wanted = net.eval()(x)
        try:
            is_same = torch.allclose(net.get_submodule("head")(vit_features(net, x)), wanted, rtol=1e-2, atol=1e-3)
        except (AttributeError, RuntimeError, TypeError):  # timm has blocks of many other forms.
            is_same = False
    net.train(was_training)
    if not is_same:
        raise NotApplicable("it needs a plain ViT, and this network's blocks or head compute something else")
    return vit


def vit_features(
    net: nn.Module,
    x: torch.Tensor,
    *,
    prompts: torch.Tensor | None = None,
    prefixes: Mapping[int, Prefix] = {},
    adapters: Sequence[nn.Module] | nn.ModuleList = (),
) -> torch.Tensor:
    """What the head of a network that `require_vit` accepts would read, `(n, width)`. The network is not changed.

    `prompts` are further input tokens, `(n, length, width)`, and the features are then the mean of their outputs.
    `prefixes` has a pair of that shape for some blocks, which go before the keys and the values once those are made.
    `adapters` has one for each block. It reads the tokens after attention, and adds to the output of the MLP.
    """
    vit: Any = getattr(net, "body", net)
    tokens = vit.norm_pre(vit.patch_drop(vit._pos_embed(vit.patch_embed(getattr(net, "prepare", nn.Identity())(x)))))
    read = 1 if vit.global_pool == "token" else None
    if prompts is not None:
        tokens, read = torch.cat([prompts, tokens], dim=1), prompts.shape[1]
    with quick_dense_layers(tokens.device, vit.embed_dim):
        for index, block in enumerate(vit.blocks):
            kept = slice(read if block is vit.blocks[-1] else None)  # No other output of the last block is used.
            attended = _attend(block.attn, block.norm1(tokens), kept, prefixes.get(index))
            h = tokens[:, kept] + block.drop_path1(block.ls1(attended))
            tokens = h + block.drop_path2(block.ls2(block.mlp(block.norm2(h))))
            if adapters:
                tokens = tokens + adapters[index](h)
    tokens = vit.norm(tokens)
    return vit.forward_head(tokens, pre_logits=True) if prompts is None else vit.fc_norm(tokens.mean(1))


def _attend(attention: Any, tokens: torch.Tensor, kept: slice, prefix: Prefix | None) -> torch.Tensor:
    def by_head(values: torch.Tensor) -> torch.Tensor:
        return values.unflatten(2, (attention.num_heads, -1)).transpose(1, 2)

    q, k, v = map(by_head, attention.qkv(tokens).chunk(3, dim=2))
    q, k = attention.q_norm(q[:, :, kept]), attention.k_norm(k)
    if prefix is not None:
        k, v = (
            torch.cat([by_head(first).to(own.dtype), own], dim=2) for first, own in zip(prefix, (k, v), strict=True)
        )
    dropout = attention.attn_drop.p if attention.training else 0.0
    mixed = functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout).transpose(1, 2).flatten(2)
    return attention.proj_drop(attention.proj(mixed))
