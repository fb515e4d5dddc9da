"""Every registered plugin passes the checks, called as an outsider's tests would call them."""

import warnings

import numpy as np
import pytest
from PIL import Image

import cl_bench
from cl_bench.registry.catalog import CODE_KINDS, Catalog
from cl_bench.registry.parameters import signature_of
from support import shared

CATALOG = Catalog()
# The checks have no problem of token ids, so test_tokens.py tests the network that needs them.
PLUGINS = [entry for kind in CODE_KINDS for entry in CATALOG.registrations(kind) if entry.name != "hugging-face"]
SMALL_IMAGES = {"size": 7, "train_size": 200, "test_size": 50}  # This size ships with the package.
TOO_SLOW = {
    "randumb": {"features": 100},
    "avalanche-benchmark": {"train_size": 50, "test_size": 20},
    "mnist-360": {"size": 7},
    "generative-replay": {"vae_hidden": [20], "latent": 4},
    "generative-classifier": {"vae_hidden": [20], "samples": 3},
    "gdumb": {"epochs": 2},
    "ranpac": {"features": 100},
    "acil": {"features": 100},
    "resnet-18": {"width": 4},
    "resnet-32": {"width": 4, "blocks": 1},
    "timm": {"model": "test_resnet"},
    **{
        name: {"network": "mlp"}
        for name in ("herded-replay", "weight-aligning", "lucir", "dynamic-expansion", "foster")
    },
    "bic": {"network": "mlp", "sweeps": 5},
    "podnet": {"network": "mlp", "channels": [2]},
}
EXPECTED_WARNINGS = {"table": "seeds differ"} | dict.fromkeys(["resnet-18", "resnet-32", "timm"], "batches of one")


def parameters(entry, folder):
    if entry.name == "table":
        rows = (f"{i % 7},{i % 5 / 2},{'ab'[i % 7 > 3]}" for i in range(200))
        (folder / "table.csv").write_text("\n".join(["height,width,label", *rows]))
        return {"path": folder / "table.csv", "target": "label", "task_size": 50}
    if entry.name == "domain-split":
        for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(120, 4, 4), dtype=np.uint8)):
            (place := folder / "images" / "pqr"[number % 3] / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(place / f"{number}.png")
        return {"path": folder / "images"}
    takes = signature_of(entry.load(), entry.kind).parameters
    if entry.kind == "stream" and "dataset" in takes:
        return {key: value for key, value in SMALL_IMAGES.items() if key in takes}
    return TOO_SLOW.get(entry.name, {})


@pytest.mark.parametrize("entry", PLUGINS, ids=lambda entry: f"{entry.kind} {entry.name}")
def test_it_passes_the_checks(entry, tmp_path, monkeypatch):
    needs_files = entry.name == "avalanche-benchmark"
    monkeypatch.setenv("CLBENCH_DATA_DIR", str(shared("data", "MNIST").parent if needs_files else tmp_path))
    with warnings.catch_warnings():
        # A warning of the checks fails too, except that some defaults are meant for far longer runs.
        allowed = f"an easy problem|{EXPECTED_WARNINGS.get(entry.name)}"
        warnings.filterwarnings("error", rf".*\n  warning: (?!{allowed})")
        warnings.filterwarnings("ignore", rf".*\n  warning: ({allowed})")
        cl_bench.check(entry.load(), **parameters(entry, tmp_path))
