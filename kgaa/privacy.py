"""Turns off the usage reports of the libraries that kgaa runs on."""

import os
import sys
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def quiet_openvino() -> ModuleType:
    """Import OpenVINO, which would send an event on import and on each conversion.

    It uses a stub of its own when ``openvino_telemetry`` cannot be imported. A host program may have
    imported it before us, so modules that already hold the real sender get the stub too.
    """
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    openvino = import_module("openvino")
    stub = import_module("openvino.tools.ovc.telemetry_stub")
    for name, module in list(sys.modules.items()):
        if name.startswith("openvino.tools.") and hasattr(module, "tm"):
            vars(module)["tm"] = stub
    return openvino


def silence_hub() -> None:
    """Keep usage details out of Hugging Face requests. Call before using the hub or transformers."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
