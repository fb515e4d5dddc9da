"""Any text encoder of the transformers library."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

import cl_bench
from cl_bench_plugins.encoders import hub
from cl_bench_plugins.encoders.tokenizers import load_tokenizer, name_and_revision
from cl_bench_plugins.networks.pooling import Pooling, own_pooling, pooled

_BY_HAND = "put its folder anywhere, and give that as `path`"
# One more call of the body costs about as much as so many more tokens in a call.
_CALL_ON_A_CPU, _CALL_ON_A_GPU = 64, 4096


class HuggingFace(nn.Module):
    """A text encoder of the transformers library, with a new linear head. It needs the extra `pretrained`.

    Source: Wolf et al. (2020), "Transformers: State-of-the-Art Natural Language Processing".

    `model` is its name on the hub, at the commit `revision`, or `path` is its folder. Of an encoder and a decoder, it
    is the encoder. It takes token ids, from a stream whose `tokenizer` has the model's own vocabulary. `frozen` trains
    the head alone, without dropout in the body. `lora: {rank: 8, targets: [query, value]}` trains the head and a
    `cl_bench.Lora`.

    The head reads the last layer's tokens, pooled as a sentence-transformers model was trained to, or else by their
    mean. `pooling` chooses another way. Layers that would follow, such as BERT's pooler or a scaling to unit length,
    are left out.

    Padding is masked, and texts of like length go through the body together, cut to their longest.
    """

    version = 1
    pretrained = True

    @classmethod
    def pin_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        revision = _located(settings.get("model", ""), settings.get("path"), settings.get("revision", ""))[1]
        return {"revision": revision} if revision else {}

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        model: str = "",
        path: Path | None = None,
        frozen: bool = False,
        pooling: Pooling | None = None,
        lora: cl_bench.Lora.Settings | None = None,
        revision: str = "",
    ) -> None:
        super().__init__()
        name, commit = _located(model, path, revision)
        if not problem.tokenizer:
            raise cl_bench.NotApplicable(
                f"the network hugging-face takes token ids. Give a stream of text tokenizer: {name}, and no encoder"
            )
        self.padding = _shared_tokenizer(problem, name, commit).pad_token_id
        self.pooling = pooling or own_pooling(name, commit)
        self.body = _body(name, commit)
        if problem.inputs > getattr(self.body.config, "max_position_embeddings", problem.inputs):
            most = self.body.config.max_position_embeddings
            raise cl_bench.NotApplicable(f"{name} reads at most {most:,} tokens, so lower the stream's max_tokens")
        self.head = nn.Linear(self.body.config.hidden_size, problem.outputs)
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
        return self.head(self.features(x))

    def features(self, x: torch.Tensor) -> torch.Tensor:
        """What the head reads."""
        if x.is_floating_point():
            raise cl_bench.NotApplicable("the network hugging-face takes token ids, and was given floats")
        if not len(x):
            return x.new_zeros(0, self.body.config.hidden_size, dtype=torch.float32)
        places = torch.arange(x.shape[1], device=x.device)
        lengths, order = ((x != self.padding) * places).amax(1).add(1).sort(stable=True)
        known, parts = lengths.tolist(), []
        for start, stop in itertools.pairwise(cuts(known, _CALL_ON_A_CPU if x.is_cpu else _CALL_ON_A_GPU)):
            mask = places[: known[stop - 1]] < lengths[start:stop, None]
            ids = x[order[start:stop], : known[stop - 1]]
            with cl_bench.quick_dense_layers(x.device, self.body.config.hidden_size):
                tokens = self.body(input_ids=ids, attention_mask=mask.long())[0]
            parts.append(pooled(tokens, mask, self.pooling))
        return torch.cat(parts)[order.argsort()]


def cuts(lengths: list[int], call: int) -> list[int]:
    """Where to cut rising lengths into groups, for the fewest padded tokens plus `call` for each group."""
    best = {0: (0, [0])}
    for stop, (length, following) in enumerate(itertools.pairwise([*lengths, None]), start=1):
        if length and length != following:
            options = ((cost + call + (stop - start) * length, [*ends, stop]) for start, (cost, ends) in best.items())
            best[stop] = min(options)
    return best[len(lengths)][1]


def _located(model: str, path: Path | str | None, revision: str) -> tuple[str, str | None]:
    """A folder, or a repository and its commit."""
    hub.require("transformers")
    if bool(model) == bool(path):
        raise cl_bench.InputError("give either `model`, its name on the hub, or `path`, its folder.")
    if not path:
        return model, hub.commit(model, revision, _BY_HAND)
    if not Path(path, "config.json").is_file():
        raise cl_bench.InputError(f"path: there is no model's folder, with a config.json, at {path}.")
    return str(path), None


def _shared_tokenizer(problem: cl_bench.Problem, name: str, revision: str | None) -> Any:
    where = name_and_revision("@".join(filter(None, [problem.tokenizer, problem.tokenizer_revision])))
    streams = load_tokenizer(*where)
    if where != (name, revision) and streams.get_vocab() != load_tokenizer(name, revision).get_vocab():
        raise cl_bench.NotApplicable(
            f"the stream's tokenizer, {problem.tokenizer}, has another vocabulary than {name}, for which its ids would "
            f"mean other words. Give the stream tokenizer: {name}"
        )
    return streams


def _body(name: str, revision: str | None) -> Any:
    from transformers import AutoModel

    def load(**where: Any) -> Any:
        return AutoModel.from_pretrained(
            name, revision=revision, output_loading_info=True, **where | hub.without_kernels()
        )

    with _quietly():
        whole, found = hub.from_cache_first(load, name, _BY_HAND)
    body = whole.get_encoder() if hasattr(whole, "decoder") else whole
    if getattr(body, "pooler", None) is not None:
        body.pooler = None
    # transformers draws whatever the files lack at random, and says so only in its log.
    used, weights = set(body.parameters()), dict(whole.named_parameters())
    if missing := sorted(key for key in found["missing_keys"] if weights.get(key) in used):
        raise cl_bench.InputError(f"the weights of {name} do not fill its model: they lack {missing[0]}.")
    return body.float()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Each run would show a progress bar, and a report on the heads that are left out."""
    from transformers.utils import logging

    with contextlib.ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            undo.callback(logging.enable_progress_bar)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        yield
