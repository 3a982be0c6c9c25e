"""Train the weights that `pretrained` ships: `python -m thermoseg.segmentation.training --to FOLDER`."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import typer

from thermoseg.segmentation.training.pretraining import COURSES, pretrain


def main(
    to: Annotated[Path, typer.Option(help="The folder for finder.onnx and outliner.onnx.")],
    seed: int = 0,
    length: Annotated[float, typer.Option(min=0, help="A share of the usual number of steps.")] = 1.0,
) -> None:
    to.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(len(COURSES), get_context("spawn")) as processes:
        for training in [processes.submit(pretrain, name, to, seed, length) for name in COURSES]:
            training.result()


if __name__ == "__main__":
    typer.run(main)
