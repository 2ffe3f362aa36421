"""Reading pretrained weights from disk, without running any code from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from kgaa.errors import ModelError, cause
from kgaa.privacy import silence_hub
from kgaa.storage.cache import Cache
from kgaa.storage.files import key_of

if TYPE_CHECKING:
    from torch import Tensor

_MODEL_FILES = (".json", ".txt", ".safetensors", ".bin")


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


def folder_digest(folder: Path, cache: Cache) -> str:
    """A hash of the files that make up a transformers model."""
    paths = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILES and path.is_file())
    return key_of({path.name: cache.digest(path) for path in paths})


@contextmanager
def _loading(folder: Path) -> Iterator[Any]:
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
            f"{folder}: cannot load this as a detector ({cause(error)}); check --detector"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def read_processor(folder: Path, prompted: bool) -> Any:
    with _loading(folder) as transformers:
        auto = transformers.AutoProcessor if prompted else transformers.AutoImageProcessor
        return auto.from_pretrained(folder, trust_remote_code=False)


def read_detector(folder: Path, prompted: bool) -> Any:
    with _loading(folder) as transformers:
        name = "AutoModelForZeroShotObjectDetection" if prompted else "AutoModelForObjectDetection"
        model, report = getattr(transformers, name).from_pretrained(
            folder, trust_remote_code=False, output_loading_info=True, dtype="float32"
        )
        if missing := sorted(report["missing_keys"]):  # transformers would fill these with random numbers
            raise ValueError(f"it has no weights for {missing[0]} and {len(missing) - 1} more")
        for module in model.modules():  # tracing reads this, and prints a warning wherever it is unset
            if isinstance(module, transformers.PreTrainedModel):
                module.loss_type = "ForObjectDetection"
        return model.eval()
