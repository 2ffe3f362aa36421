"""Turns off the usage reports of the libraries that kgaa runs on."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any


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


@contextmanager
def quiet_ray(local: bool) -> Iterator[Any]:
    """Import Ray, to start or join a cluster inside the block.

    A ``local`` cluster listens on the loopback address only, since a cluster runs the code that it is sent.
    It also goes without the dashboard's process, which asks the clouds' metadata addresses where it runs,
    even with usage statistics off.
    """
    from unittest.mock import patch

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with ExitStack() as patches:
        ray = import_module("ray")
        if local:
            patches.enter_context(patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
            patches.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            patches.enter_context(patch("ray._private.node.Node.start_api_server"))
        yield ray
