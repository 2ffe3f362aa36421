"""Reading pretrained weights from disk, without running any code from them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from kgaa.errors import ModelError, cause
from kgaa.privacy import silence_hub
from kgaa.storage.cache import Cache
from kgaa.storage.files import key_of

if TYPE_CHECKING:
    from torch import Tensor

_CONFIGS = "config.json", "preprocessor_config.json", "processor_config.json"
_TOKENIZER = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt"),
)
_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
"""In the order in which transformers looks for them. It loads the first."""
_FORMAT_1_SUFFIXES, _MOST_STRAYS = (".json", ".txt", ".safetensors", ".bin"), 6


def read_state(source: Path | BinaryIO) -> dict[str, "Tensor"]:
    """The tensors of a safetensors file, or of a torch file with or without Meta's ``model_state``."""
    import torch
    from safetensors.torch import load_file

    try:
        if isinstance(source, Path) and source.suffix == ".safetensors":
            return load_file(source)
        content = torch.load(source, map_location="cpu", weights_only=True)
        return dict(content.get("model_state", content))
    except Exception as error:  # unpickling foreign bytes can raise nearly anything
        name = f"{source}: " if isinstance(source, Path) else ""
        raise ModelError(f"{name}it is damaged, or holds something other than plain weights") from error


class ModelFolder:
    """A transformers model on disk. ``role`` is the option that named it: ``backbone`` or ``detector``."""

    def __init__(self, path: Path, role: str, cache: Cache) -> None:
        self.path, self._role, self._cache = path, role, cache
        self.config = self._json("config.json", "model_type")

    def is_at(self, name: str) -> bool:
        """Whether ``name`` is this folder's path, and not the model's name on Hugging Face."""
        return Path(name).expanduser() == self.path

    def digest(self, tokenizer: bool = False) -> str:
        """A hash of the files that are loaded, so that other files beside them change nothing."""
        return self._digest(self._files(tokenizer))

    def earlier_digests(self, tokenizer: bool = False) -> Iterator[str]:
        """What format 1 may have stored for this model. It hashed whichever other files lay there then."""
        loaded = self._files(tokenizer)
        beside = (path for path in sorted(self.path.iterdir()) if path.suffix in _FORMAT_1_SUFFIXES)
        strays = [path for path in beside if path.is_file() and path not in loaded]
        for count in range(len(strays), 0, -1) if len(strays) <= _MOST_STRAYS else [len(strays)]:
            yield from (self._digest([*loaded, *some]) for some in combinations(strays, count))

    def load(self, auto_class: str, **options: Any) -> Any:
        """A processor, a tokenizer or a configuration, by the transformers class of this name."""
        with self.loading() as transformers:
            return getattr(transformers, auto_class).from_pretrained(
                self.path, trust_remote_code=False, **options
            )

    def model(self, auto_class: str, unused: tuple[str, ...] = ()) -> Any:
        """In fp32. Only the tensors whose names begin with one of ``unused`` may be missing."""
        model, report = self.load(auto_class, output_loading_info=True, dtype="float32")
        with self.loading():
            # transformers would fill these with random numbers
            if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
                raise ValueError(f"it has no weights for {missing[0]} and {len(missing) - 1} more")
        return model.eval()

    @contextmanager
    def loading(self) -> Iterator[Any]:
        """transformers, kept from printing, with its errors as ours."""
        silence_hub()
        import transformers

        logging = transformers.utils.logging
        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield transformers
        except Exception as error:  # each model family fails in its own way
            raise ModelError(
                f"{self.path}: cannot load this as a {self._role} ({cause(error)}); check --{self._role}"
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()

    def _files(self, tokenizer: bool) -> list[Path]:
        named = [self.config["transformers_weights"]] if self.config.get("transformers_weights") else _WEIGHTS
        weights = [name for name in named if (self.path / name).is_file()][:1]
        if weights and weights[0].endswith(".index.json"):
            weights += sorted(set(self._json(weights[0], "weight_map")["weight_map"].values()))
        paths = (self.path / name for name in (*_CONFIGS, *_TOKENIZER * tokenizer, *weights))
        return [path for path in paths if path.is_file()]

    def _digest(self, paths: Sequence[Path]) -> str:
        return key_of({path.name: self._cache.digest(path) for path in paths})

    def _json(self, name: str, needs: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_bytes())
            return dict(content, **{needs: content[needs]})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"{self.path / name}: not a transformers model ({cause(error)}); check --{self._role}"
            ) from error
