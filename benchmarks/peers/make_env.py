"""Makes `.venv-NAME` in the repository root: a peer simulator, with fedsuite beside it.

    python benchmarks/peers/make_env.py tff

A peer pins its own TensorFlow or JAX, so fedsuite goes in without its dependencies. `NAME.txt`
lists a peer's requirements, and `NAME-overrides.txt`, if there is one, the pins to overrule.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PYTHON_OF_PEER = {"tff": "3.11", "pfl": "3.11", "fedjax": "3.11"}
# uv ignores pip's configuration, which is how people get a PyTorch without gigabytes of CUDA.
INSTALLED_BY_PIP = {"pfl"}


def run(*command: str | Path) -> None:
    # From this folder and with bare file names: uv splits some paths at their spaces.
    subprocess.run(command, check=True, cwd=HERE)


def find_uv(scratch: Path) -> str | Path:
    """uv from the PATH, or else installed into `scratch`."""
    if found := shutil.which("uv"):
        return found
    run(sys.executable, "-m", "venv", scratch)
    run(scratch / "bin" / "pip", "install", "--quiet", "uv")
    return scratch / "bin" / "uv"


def make_env(name: str, uv: str | Path) -> Path:
    """Creates the peer's environment, or brings it up to date, and returns its Python."""
    folder = ROOT / f".venv-{name}"
    python = folder / "bin" / "python"
    overrides = f"{name}-overrides.txt"
    overruled = ["--overrides", overrides] if (HERE / overrides).exists() else []
    run(uv, "venv", "--allow-existing", "--no-project", "--python", PYTHON_OF_PEER[name], folder)
    if name in INSTALLED_BY_PIP:
        run(uv, "pip", "install", "--python", python, "pip")
        run(python, "-m", "pip", "install", "--no-compile", "--requirement", f"{name}.txt")
    else:
        run(uv, "pip", "install", "--python", python, "--requirements", f"{name}.txt", *overruled)
    run(uv, "pip", "install", "--python", python, "--no-deps", "--editable", ROOT)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=PYTHON_OF_PEER)
    name = parser.parse_args().name
    with tempfile.TemporaryDirectory() as scratch:
        try:
            print(make_env(name, find_uv(Path(scratch))))
        except subprocess.CalledProcessError:
            sys.exit(f"Could not make the environment for {name}; the cause is printed above.")


if __name__ == "__main__":
    main()
