"""`unet`: two small U-Nets, trained from scratch on the user's own labelled frames.

One finds the face in a thumbnail of the frame; the other outlines it in a close-up of fixed size. So neither
the frame's size nor the face's matters. The layout is after Ronneberger, Fischer and Brox, "U-Net:
Convolutional Networks for Biomedical Image Segmentation" (2015), with sums in place of concatenation.
"""

from importlib.util import find_spec

from thermoseg.errors import UsageError
from thermoseg.segmentation.method import Arrays, Method, Progress, Trainer
from thermoseg.segmentation.unet.examples import add_synthetic, merge, summarise
from thermoseg.segmentation.unet.inference import segment
from thermoseg.segmentation.unet.params import UNet


def check_installed(training: bool) -> None:
    needed = ("torch", "onnx", "onnxruntime") if training else ("onnxruntime",)
    if missing := [name for name in needed if find_spec(name) is None]:
        action, extra = ("training", "unet") if training else ("applying", "onnx")
        raise UsageError(f"{action} unet needs {', '.join(missing)}: pip install 'thermoseg[{extra}]'")


def _finalise(summary: Arrays, params: UNet, progress: Progress) -> Arrays:
    check_installed(True)
    from thermoseg.segmentation.unet.training import train

    return train(summary, params, progress)


TRAINER = Trainer(summarise, merge, _finalise, reads=tuple(UNet.model_fields), enrich=add_synthetic)
METHOD = Method("unet", "1", UNet, segment, TRAINER, check_installed)
