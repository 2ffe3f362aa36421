"""Turns off the usage reports of the libraries that kgaa runs on."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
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
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray = import_module("ray")
    if not local:
        yield ray
        return

    # Ray has no option for either, and it reads the variable only on import, which may have happened.
    constants, nodes = import_module("ray._private.ray_constants"), import_module("ray._private.node")
    variable = constants.ENABLE_RAY_CLUSTERS_ENV_VAR
    node, clusters, before = nodes.Node, constants.ENABLE_RAY_CLUSTER, os.environ.get(variable)

    class NodeWithoutDashboard(node):  # type: ignore[misc,valid-type]
        def start_api_server(self, **_: Any) -> None:
            return None

    vars(nodes)["Node"], vars(constants)["ENABLE_RAY_CLUSTER"] = NodeWithoutDashboard, False
    os.environ[variable] = "0"
    try:
        yield ray
    finally:
        vars(nodes)["Node"], vars(constants)["ENABLE_RAY_CLUSTER"] = node, clusters
        del os.environ[variable]
        os.environ.update({} if before is None else {variable: before})
