"""A method together with its model, and how a model is stored."""

from collections.abc import Iterable
from typing import NamedTuple

from thermoseg.job.methods import Variant
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.apply import Input, apply_method
from thermoseg.segmentation.method import SCENE_VERSION, Arrays, Frame, Mask, Window
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of, key_of_arrays

PINNED, PHANTOMS = "pinned", "phantoms"
STAND_INS = (PRETRAINED, PHANTOMS)  # what a model is fitted to when there are no labels


class Fitted(NamedTuple):
    """A method with its parameters and its model. Equal `Fitted`s give a frame the same mask."""

    variant: Variant  # the method and the parameters
    window: Window | None  # the range of values that becomes grey levels, if that range is fixed
    model: str | None = None  # the model's group in the store; None for a method without a model
    fitted_to: str | None = None  # "reference", `PINNED` or one of `STAND_INS`
    fitting: str | None = None  # the group that names the model and describes the fitting
    frames: str | None = None  # for a model from elsewhere, the table of the frames that it was fitted to
    key: str = ""  # set by `keyed`

    def keyed(self) -> "Fitted":
        """Return a copy with `key` set. Fitted methods with the same key give a frame the same mask."""
        inputs = variant_key(self.variant), self.model, SCENE_VERSION, self.window
        return self._replace(key=key_of(*inputs, *self.variant.regions.items()))


def variant_key(variant: Variant, parameters: Iterable[str] | None = None) -> str:
    """Return a key of a method's name, version and parameters.

    If `parameters` is given, only the parameters that it names count.
    """
    name = variant.built_in and variant.method.name
    chosen = None if parameters is None else set(parameters)
    return key_of(name, variant.method.version, variant.params.model_dump_json(include=chosen))


def teachers_mask(frame: Frame) -> Mask:
    """Return the mask that `pretrained` gives a grey frame, which stands in for a missing label."""
    teacher = get_method(PRETRAINED)
    return apply_method(teacher, teacher.params(), None, [Input(frame, frame)])[0].result.mask


def save_model(store: Store, model: Arrays) -> str:
    """Store a model's arrays, unless the store has them already, and return their group."""
    group = Kind.MODEL.group(key_of_arrays(model))
    if store.find(group) is None:
        store.write(group, model)
    return group
