"""Finding the models that were fitted to a forgotten person's frames, and so must be deleted too."""

from collections.abc import Callable, Iterator

import numpy as np

from thermoseg.maintenance.reachability import is_leaving
from thermoseg.progress import log
from thermoseg.stages.fit.examples import EXAMPLE_FRAMES, is_example, is_spare, read_frame_hashes
from thermoseg.stages.fit.models import PINNED
from thermoseg.stages.fit.teaching import TEACHING, teaching_frame_hashes
from thermoseg.stages.view import View
from thermoseg.store.keys import as_numbers
from thermoseg.store.runs import Removal
from thermoseg.store.shards import read_catalogue


def add_fitted_models(views: Callable[[], Iterator[View]], removal: Removal) -> None:
    """Add to `removal.models` every stored group that was fitted to one of `removal.frames`.

    `views()` goes through each dataset of each recorded run.
    """
    for view in views():
        if _trained_on(view, removal):
            fitted = [method for method in view.record.methods.values() if method.fit]
            removal.models += filter(None, [view.record.reductions.get(EXAMPLE_FRAMES.name)])
            removal.models += [group for method in fitted for group in method.groups]
    _add_pinned_models(views(), removal)


def _add_pinned_models(views: Iterator[View], removal: Removal) -> None:
    """Add to a removal the store's copies of users' model files that were fitted to a deleted frame.

    The files themselves are the user's, so they stay, and a warning names their methods.
    """
    leaving, names = as_numbers(removal.frames), set[str]()
    for view in views:
        for name, method in view.record.methods.items():
            frames = method.frames if method.fitted_to == PINNED else None
            if frames and np.isin(leaving, read_frame_hashes(view.store.url, frames)).any():
                removal.models += method.groups
                names.add(name)
    for name in sorted(names):
        log.warning("the model file of %s was fitted to them, and runs that pin it store it again", name)


def _trained_on(view: View, removal: Removal) -> bool:
    """Whether any method of a dataset may have been fitted to a frame that the removal deletes.

    The answer is False for a dataset with the setting `train_on`, whose models learn from another dataset.
    """
    if view.settings.train_on:
        return False
    loses_frames, examples = False, 0
    for shard in view.filled:
        catalogue = read_catalogue(view.store, shard)
        leaving, labelled = is_leaving(catalogue, removal), is_example(catalogue)
        if (labelled & leaving).any():
            return True
        loses_frames, examples = (
            loses_frames or leaving.any(),
            examples + (labelled & ~is_spare(catalogue)).sum(),
        )
    if TEACHING.name in view.record.reductions:
        return bool(np.isin(as_numbers(removal.frames), teaching_frame_hashes(view)).any())
    # Without that list, any unlabelled frame may have served. So it may for the fold of a single label.
    was_taught = any(each.scored_fit for each in view.record.methods.values())
    return bool(loses_frames and (was_taught or examples <= 1))
