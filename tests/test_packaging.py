import json
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder


def test_the_wheel_forecasts_outside_the_checkout(cache, clip, python, shared, tmp_path, monkeypatch):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        assert {"kgaa/weights/pretrained.json", "kgaa/weights/starter/README.md"} <= set(archive.namelist())
    monkeypatch.chdir(tmp_path / "site")
    assert python("-c", "import kgaa; print(kgaa.__file__)").stdout.startswith(str(tmp_path / "site"))
    result = python("-m", "kgaa", "anticipate", clip, "--json", "--backbone", shared / "vit")
    assert json.loads(result.stdout)["steps"], result.stderr
