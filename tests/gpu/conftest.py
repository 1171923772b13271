import shutil
import subprocess

import pytest

from harness import needs_modules


@pytest.fixture(scope="session", autouse=True)
def gpus():
    """The lines of `nvidia-smi -L`. Without a GPU, every test in this folder is skipped."""
    found = shutil.which("nvidia-smi") and subprocess.run(
        ["nvidia-smi", "-L"], capture_output=True, text=True, check=False
    )
    if not found or "UUID" not in found.stdout:
        pytest.skip("there is no GPU")
    return found.stdout


@pytest.fixture
def torch():
    needs_modules("torch", "transformers")
