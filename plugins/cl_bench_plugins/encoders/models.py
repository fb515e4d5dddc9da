"""The three kinds of encoder. A model is loaded only when it has something to encode."""

import contextlib
import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

import cl_bench
from cl_bench_plugins.encoders import hub, timm_models
from cl_bench_plugins.encoders.device import true_float32
from cl_bench_plugins.encoders.preprocessing import Preprocessing, in_words, preprocessing
from cl_bench_plugins.encoders.settings import SentenceSettings, Settings, TimmSettings, pinned, read_settings
from cl_bench_plugins.networks.features import Features

_BATCH = 16
_COUNTED_AT_ONCE = 1000


class Encoder(ABC):
    packages: tuple[str, ...] = ("torch",)
    model: Any

    def __init__(self, settings: Settings) -> None:
        self.settings, self._is_on_accelerator = settings, False

    @property
    def key(self) -> Any:
        """All that decides an example's features. Files count by their content, which is in the revision."""
        key = self.settings.model_dump(mode="json", exclude={"weights", "path"})
        # Features that were cached before a local model's weights were checked may be those of random ones.
        return [key, "checked"] if getattr(self.settings, "weights", getattr(self.settings, "path", None)) else key

    @property
    def is_untrained(self) -> bool:
        return False

    def encode(self, examples: Iterable[Any], device: torch.device) -> np.ndarray:
        """An example is a text, or an image's bytes as `(channels, height, width)`. Call `release` after the last."""
        reduced = torch.autocast(device.type, torch.bfloat16, enabled=self.settings.precision == "bfloat16")
        self._is_on_accelerator = device.type != "cpu"
        try:
            with torch.no_grad(), cl_bench.own_randomness(0, device=device), true_float32(), reduced:
                features = self._features(examples, device).float().cpu()
        except RuntimeError as error:
            raise RuntimeError(f"the encoder {self.name} failed on {device}: {error}") from error
        if not features.isfinite().all():
            raise cl_bench.InputError(f"the encoder {self.name} gave features that are not finite numbers.")
        return features.numpy()

    def release(self) -> None:
        """Leaves the accelerator's memory to the learners."""
        if self._is_on_accelerator and "model" in vars(self):
            with contextlib.suppress(RuntimeError):  # After some faults a GPU does nothing more, and the first is told.
                self.model.cpu()
                torch.cuda.empty_cache()
        self._is_on_accelerator = False

    def software(self, device: torch.device) -> str:
        versions = ", ".join(f"{package} {metadata.version(package)}" for package in self.packages)
        if device.type == "cpu":
            return f"{versions} on a CPU with {torch.backends.cpu.get_cpu_capability()}"
        return f"{versions} on {torch.cuda.get_device_name(device) if device.type == 'cuda' else device.type}"

    def description(self) -> str:
        """It may load the model."""
        settings = self.settings
        return f"{self.name} at revision {settings.revision[:12]}, in {settings.precision}, {self._preparation()}"

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def _features(self, examples: Iterable[Any], device: torch.device) -> torch.Tensor: ...

    @abstractmethod
    def _preparation(self) -> str: ...


class SentenceEncoder(Encoder):
    settings: SentenceSettings
    packages = ("torch", "transformers", "sentence-transformers")

    @property
    def name(self) -> str:
        return self.settings.path.name if self.settings.path else hub.sentence_repository(self.settings.model)

    @functools.cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        path = self.settings.path

        def loaded(seed: int) -> Any:
            with hub.explained(self.name, hub.SENTENCES_BY_HAND), cl_bench.own_randomness(seed):
                revision = None if path else self.settings.revision
                options = {"device": "cpu", "revision": revision, "model_kwargs": hub.without_kernels()}
                return SentenceTransformer(str(path or self.name), **options).float()

        model = loaded(0)
        # transformers draws whatever a folder lacks at random, and says so only in its log.
        if path and not np.array_equal(
            *(each.encode("a text", show_progress_bar=False) for each in (model, loaded(1)))
        ):
            raise cl_bench.InputError(f"the weights in {path} do not fill the model that its config.json describes.")
        return model

    def _features(self, examples: Iterable[str], device: torch.device) -> torch.Tensor:
        return self.model.encode(
            list(examples), batch_size=_BATCH, device=str(device), convert_to_tensor=True, show_progress_bar=False
        )

    def count_cut(self, texts: list[str]) -> dict[str, Any]:
        """How many are longer than the model's limit, and that limit."""
        limit = self.model.max_seq_length
        if limit is None or limit > 2**31:  # Static embeddings have none.
            return {"count": 0, "limit": 0}
        prompt, count = self.model.prompts.get(self.model.default_prompt_name) or "", 0
        for start in range(0, len(texts), _COUNTED_AT_ONCE):
            some = [prompt + text for text in texts[start : start + _COUNTED_AT_ONCE]]
            tokens = self.model.tokenizer(some, truncation=True, max_length=limit + 1)["input_ids"]
            count += sum(len(each) > limit for each in tokens)
        return {"count": count, "limit": limit}

    def _preparation(self) -> str:
        return f"of each text's first {self.model.max_seq_length} tokens"


class ImageEncoder(Encoder):
    @functools.cached_property
    def prepare(self) -> Preprocessing:
        return preprocessing(self.settings.preprocess or ())

    def _input(self, image: np.ndarray) -> torch.Tensor:
        return self.prepare(Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0)))

    def _features(self, examples: Iterable[np.ndarray], device: torch.device) -> torch.Tensor:
        model, inputs = self.model.eval().to(device), list(map(self._input, examples))
        if len({x.shape for x in inputs}) > 1:
            fix = "Give the stream a `size`, or the encoder a `preprocess` that resizes to a height and a width"
            raise cl_bench.InputError(f"the images differ in size. {fix}.")
        try:
            return torch.cat([model(x.to(device)) for x in torch.stack(inputs).split(_BATCH)])
        except (RuntimeError, AssertionError) as error:
            if device.type != "cpu":  # It has taken an example on the CPU, so the suite is not at fault.
                raise
            shape = "x".join(map(str, inputs[0].shape))
            raise cl_bench.InputError(f"the encoder {self.name} failed on images of {shape}: {error}") from error

    def _preparation(self) -> str:
        return f"after {in_words(self.settings.preprocess or ())}".replace("after with", "with")


class TimmEncoder(ImageEncoder):
    settings: TimmSettings
    packages = ("torch", "timm")

    @property
    def name(self) -> str:
        weights = self.settings.weights
        return f"timm's {self.settings.model}{f' from {weights.name}' if weights else ''}"

    @functools.cached_property
    def model(self) -> nn.Module:
        return timm_models.create(self.settings.model, True, self.settings.weights, self.settings.revision)

    @functools.cached_property
    def prepare(self) -> Preprocessing:
        import timm.data

        if self.settings.preprocess is not None:
            return preprocessing(self.settings.preprocess)
        return timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))

    def _input(self, image: np.ndarray) -> torch.Tensor:
        return super()._input(image.repeat(3 // len(image), axis=0))

    def _preparation(self) -> str:
        if self.settings.preprocess is not None:
            return super()._preparation()
        return f"after its own preprocessing, {' '.join(str(self.prepare).split())}"


class NetworkEncoder(ImageEncoder):
    """A registered network, built with seed 0 so that all seeds share its features."""

    def __init__(self, settings: Settings, example: np.ndarray, classes: int) -> None:
        super().__init__(settings)
        problem = cl_bench.Problem("classification", self._input(example).shape, classes)
        self._build = functools.partial(cl_bench.make_network, settings.use, problem, **settings.model_extra or {})
        self.model = Features(self._build(0), problem)

    @property
    def name(self) -> str:
        return f"the {'untrained ' * self.is_untrained}network {self.settings.use}"

    @functools.cached_property
    def is_untrained(self) -> bool:
        """Trained weights do not change with the seed. Those of the head are not used."""
        net, head = self.model.get_submodule("net"), self.model.head
        unused = set() if head is None else set(net.get_submodule(str(head)).parameters())
        pairs = zip(net.parameters(), self._build(1).parameters(), strict=True)
        return any(not torch.equal(ours, other) for ours, other in pairs if ours not in unused)

    @functools.cached_property
    def key(self) -> Any:
        """Its weights count too, since its code may load them from anywhere."""
        weights = hashlib.sha256()
        for tensor in self.model.state_dict().values():
            weights.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return [
            self.settings.model_dump(mode="json", include=set(Settings.model_fields)),
            self.name,
            weights.hexdigest(),
        ]


def make_encoder(given: str | Mapping[str, Any], example: Any, classes: int) -> Encoder:
    settings = read_settings(given)
    settings = settings if settings.revision else read_settings(pinned(given))
    if isinstance(settings, SentenceSettings) != isinstance(example, str):
        has, needs = ("text", "sentence-transformer") if isinstance(example, str) else ("images", "timm or a network")
        raise cl_bench.InputError(f"the dataset holds {has}, so its encoder must be {needs}, not {settings.use}.")
    if isinstance(settings, SentenceSettings):
        return SentenceEncoder(settings)
    return TimmEncoder(settings) if isinstance(settings, TimmSettings) else NetworkEncoder(settings, example, classes)
