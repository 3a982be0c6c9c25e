"""Small datasets and a job with everything that can trouble a report."""

import csv

import numpy as np
from PIL import Image

from thermoseg.disk import allowed_name
from thermoseg.phantoms import draw_phantom

SCRIPT = "<img src=x onerror=alert(1)>"
DATASET = allowed_name(f"=1+1 {SCRIPT} 100% & $x$")
METHOD = allowed_name(f'@"{SCRIPT}_#')
TAG = "</svg><script>alert(2)</script>"
SUBJECTS = ["Zelda</td>", "=cmd|Yorick", r"\input{Xavier}", "Wanda", "Viggo" * 60, "Ülrich 李"]
SHAPE = (120, 160)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels).save(path)


def fragile(frame):
    if int(frame.sum()) % 3 == 0:
        raise ValueError(SCRIPT)
    return frame > 120


def rich_job(root):
    """The external masks are the references, with a few rows shifted: they lead, though one is missing."""
    rows = []
    for subject, number in np.ndindex(len(SUBJECTS), 5):
        frame, mask, tags = draw_phantom(subject, number, shape=SHAPE)
        name = f"secret{subject}/{number}.png"
        save(root / "labelled/images" / name, frame)
        save(root / "labelled/masks" / name, mask)
        if name != "secret0/0.png":
            save(
                root / "external" / name,
                np.where(np.arange(len(mask))[:, None] % 8, mask, np.roll(mask, 1, axis=1)),
            )
        if subject < 3:
            save(root / "unlabelled" / name, frame)
        rows.append(
            {"image": f"images/{name}", "mask": f"masks/{name}", "subject": SUBJECTS[subject]}
            | {"split": "test" if number else "train", "artifacts": tags["artifacts"]}
            | {TAG: f"-{number % 2}{SCRIPT}", "email": f"secret{subject}@example.org"}
        )
    with (root / "labelled/manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    (root / allowed_name(f"unlabelled/secret\x07\u202e{SCRIPT}.png")).write_bytes(b"")
    save(root / "single/images/only.png", frame)
    save(root / "single/masks/only.png", mask)
    for number in range(2):
        save(root / f"empty/images/{number}.png", np.full((90, 40), 50 + number, np.uint8))
        save(root / f"empty/masks/{number}.png", np.zeros((90, 40), bool))
    (root / "empty/manifest.csv").write_text(
        "image,mask,split\nimages/0.png,masks/0.png,test\nimages/1.png,masks/1.png,test\n"
    )
    return {
        "datasets": {
            DATASET: {"path": str(root / "labelled"), "synthetic": True},
            "unlabelled": {"path": str(root / "unlabelled")},
            "FSU": {"path": str(root / "single")},
            "fsu": {"path": str(root / "empty"), "synthetic": True},
        },
        "methods": {
            METHOD: {"masks": {DATASET: str(root / "external")}},
            "fragile": {"function": fragile},
        }
        | {f"factor {n}": {"base": "method1", "threshold_factor": n / 10} for n in range(6, 14)},
        "block_frames": 8,
        "verification": {"repeats": 1, "configurations": ["paper"]},
        "gates": {"require": [{"method": "cho", "measure": "e1", "max": 0.0, "dataset": DATASET}]},
        "report": {"title": f"</title>{SCRIPT}"},
    }
