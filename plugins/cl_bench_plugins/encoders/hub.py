"""Finding a model on the Hugging Face Hub, or in its cache on this machine."""

import contextlib
import re
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cl_bench

SENTENCES_BY_HAND = "put its folder anywhere, and give that as the encoder's `path`"


def require(package: str) -> None:
    if not find_spec(package):
        raise cl_bench.InputError(f'it needs {package}. In cl-bench\'s folder: pip install ".[pretrained]"')


def sentence_repository(model: str) -> str:
    return model if "/" in model else f"sentence-transformers/{model}"


def is_commit(revision: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}", revision))


def commit(repository: str, revision: str, by_hand: str, filename: str | None = None) -> str:
    """What is in the cache comes first, so that a second run needs no network and keeps its identity."""
    if is_commit(revision):
        return revision
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with explained(repository, by_hand):
        for name in filter(None, [filename, "config.json", "model.safetensors"]):
            if isinstance(file := try_to_load_from_cache(repository, name, revision=revision or None), str):
                break
        else:
            file = hf_hub_download(repository, name := filename or "config.json", revision=revision or None)
    return Path(file).parents[name.count("/")].name


def optional_file(repository: str, revision: str, filename: str, otherwise: str) -> Path | None:
    """None if the repository is known to have no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if not (file := try_to_load_from_cache(repository, filename, revision=revision)):
        with explained(repository, otherwise):
            try:
                file = hf_hub_download(repository, filename, revision=revision)
            except Exception as error:
                if getattr(getattr(error, "response", None), "status_code", None) != 404:
                    raise
    return Path(file) if isinstance(file, str) else None


def without_kernels() -> dict[str, bool]:
    """For `from_pretrained`. On a GPU, recent releases would otherwise fetch code from the hub to run some layers."""
    from transformers import PreTrainedModel

    return {"use_kernels": False} if hasattr(PreTrainedModel, "use_kernels") else {}


def from_cache_first(load: Callable[..., Any], name: str, by_hand: str, what: str = "model") -> Any:
    """transformers would ask the hub about files that it already has. `name` may be a folder."""
    try:
        return load(local_files_only=True)
    except Exception as error:
        if Path(name).is_dir():
            cause = " ".join(str(error).split())[:200]
            raise cl_bench.InputError(f"could not read the {what} in {name} ({cause}).") from error
    with explained(name, by_hand):
        return load()


@contextlib.contextmanager
def explained(repository: str, by_hand: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client, its transport and each model's library have their own kinds.
        from huggingface_hub.constants import HF_HUB_CACHE

        cause = " ".join(str(error).split())[:200]
        raise cl_bench.InputError(
            f"could not get the model {repository} ({cause}). If that is its name, copy it from another machine's "
            f"Hugging Face cache into {HF_HUB_CACHE}; or {by_hand}."
        ) from error
