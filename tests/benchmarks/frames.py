"""Real frames to time on, any number of distinct ones made from them, and the yardstick T."""

from concurrent.futures import ThreadPoolExecutor
from statistics import median
from time import perf_counter

import cv2
import numpy as np
from skimage.segmentation import chan_vese

SIZES = [(160, 120), (320, 240), (640, 512), (1280, 1024)]


def read(paths):
    return [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths]


def unseen(data, count):
    """Frames that no constant was chosen on."""
    paths = sorted(data.glob("terravic-unlabelled/*/*.jpg"))
    return read(paths[:: len(paths) // count][:count])


def labelled(data, split=""):
    rows = [line.split(",") for line in (data / "terravic/manifest.csv").read_text().splitlines()[1:]]
    images, masks = (read(data / "terravic" / row[n] for row in rows if split in row[3]) for n in (0, 1))
    return images, [mask > 0 for mask in masks]


def seconds_each(work, items):
    began = perf_counter()
    for item in items:
        work(item)
    return (perf_counter() - began) / len(items)


def yardstick(frames):
    """T: seconds for scikit-image's Chan-Vese."""

    def peer(frame):
        chan_vese(frame.astype(np.float32), max_num_iter=200, tol=0)

    return median(seconds_each(peer, [frame]) for frame in frames)


def as_camera(frame, size, bits, seed=0):
    """Resized, and for 16 bits as counts with a sensor's noise."""
    frame = cv2.resize(frame, size, interpolation=cv2.INTER_AREA if size[0] < 320 else cv2.INTER_LINEAR)
    if bits == 8:
        return frame
    return 7000 + 8 * frame.astype("u2") + np.random.default_rng(seed).integers(0, 8, frame.shape, "u2")


def archive(data, scratch, count, size=(320, 240), bits=8, masks=False):
    """A dataset of distinct frames, each a real one shifted, scaled and brightened: JPEG, or 16-bit TIFF."""
    folder = scratch / f"{count}-{size[0]}-{bits}{'-labelled' * masks}"
    if (folder / ".whole").exists():
        return folder
    sources, outlines = labelled(data) if masks else (unseen(data, 949), None)

    def write(number):
        random, which = np.random.default_rng(number), number % len(sources)
        move = cv2.getRotationMatrix2D((160, 120), random.uniform(-4, 4), random.uniform(0.95, 1.05))
        move[:, 2] += random.uniform(-8, 8, 2)
        frame = cv2.warpAffine(sources[which], move, (320, 240), borderMode=cv2.BORDER_REPLICATE)
        frame = as_camera(cv2.convertScaleAbs(frame, alpha=random.uniform(0.9, 1)), size, bits, number)
        name = f"{which * 40 // len(sources):02}/{number:06}"  # neighbouring frames stand in for a subject
        files = {f"images/{name}.{'jpg' if bits == 8 else 'tif'}": frame}
        if masks:
            mask = cv2.warpAffine(outlines[which] * np.uint8(255), move, (320, 240), flags=cv2.INTER_NEAREST)
            files[f"masks/{name}.png"] = mask
        for path, picture in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            options = {"tif": [cv2.IMWRITE_TIFF_COMPRESSION, 1], "jpg": [cv2.IMWRITE_JPEG_QUALITY, 90]}
            cv2.imwrite(folder / path, picture, options.get(path[-3:], []))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(write, range(count)))
    (folder / ".whole").touch()
    return folder
