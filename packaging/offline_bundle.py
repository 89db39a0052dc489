"""Make a folder that installs Peerward on a machine with no internet.

Run it on a machine with the same system, processor and version of Python as that one.
"""

import argparse
import hashlib
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]

INSTRUCTIONS = """\
Peerward for Python {python} on {system}. In this folder:

    python -m venv ENVIRONMENT
    ENVIRONMENT/{scripts}/pip install --no-index --find-links wheels -r requirements.txt

pip checks each wheel against its hash. The command is then ENVIRONMENT/{scripts}/peerward,
and the manual starts at manual/README.md.

Only the site that proposes a study needs weights. Its study file names them:

    [model]
    backbone = "NAME"
    pretrained = "THIS FOLDER/weights/NAME.safetensors"
"""


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `pip wheel`.")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--extras", default="", help="such as gui or gui,onnx")
    parser.add_argument(
        "--weights", action="append", default=[], metavar="BACKBONE", help="a timm name; repeatable"
    )
    options, for_pip = parser.parse_known_args()
    if options.out.exists():
        parser.error(f"{options.out} exists already. Name a new folder.")
    options.for_pip = for_pip
    return options


def fetch_weights(backbones: list[str], folder: Path) -> None:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        sys.exit("--weights needs the hub's client: pip install huggingface_hub")
    folder.mkdir()
    for backbone in backbones:
        try:
            file = hf_hub_download(f"timm/{backbone}", "model.safetensors")
        except Exception as error:  # the hub's client raises all kinds
            sys.exit(f"No weights for {backbone}. Give a full name, as resnet18.a1_in1k.\n{error}")
        shutil.copyfile(file, folder / f"{backbone}.safetensors")


def pinned(wheel: Path) -> str:
    name, version = wheel.name.split("-")[:2]
    with wheel.open("rb") as file:
        return (
            f"{name}=={version} --hash=sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}\n"
        )


def fill(bundle: Path, options: argparse.Namespace) -> None:
    if options.weights:
        fetch_weights(options.weights, bundle / "weights")
    wanted = f"{SOURCE}[{options.extras}]" if options.extras else str(SOURCE)
    pip = [sys.executable, "-m", "pip", "wheel", "--wheel-dir", str(bundle / "wheels")]
    if subprocess.call([*pip, wanted, *options.for_pip]):
        sys.exit("pip could not gather the wheels, so no bundle was made.")
    requirements = "".join(map(pinned, sorted((bundle / "wheels").iterdir())))
    (bundle / "requirements.txt").write_text(requirements, encoding="utf-8")
    instructions = INSTRUCTIONS.format(
        python=platform.python_version().rpartition(".")[0],
        system=f"{platform.system()}, {platform.machine()}",
        scripts="Scripts" if sys.platform == "win32" else "bin",
    )
    (bundle / "README.txt").write_text(instructions, encoding="utf-8")
    for folder in "docs", "packaging":
        shutil.copytree(SOURCE / folder, bundle / "manual" / folder)
    for file in "README.md", "CHANGELOG.md", "LICENSE":
        shutil.copy(SOURCE / file, bundle / "manual")


def main() -> None:
    options = read_options()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.out.parent) as folder:
        (draft := Path(folder, "bundle")).mkdir()
        fill(draft, options)
        draft.rename(options.out)
    print(f"Copy {options.out} to the other machine, and follow its README.txt.")


if __name__ == "__main__":
    main()
