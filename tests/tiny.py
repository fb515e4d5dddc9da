"""Untrained networks that are small enough for any test."""

VIT = {
    "use": "timm",
    "model": "vit_tiny_patch16_224",
    "size": 8,
    "options": {"patch_size": 4, "embed_dim": 32, "depth": 5, "num_heads": 2},
}
