"""Run the steps of the measuring stage for one dataset, each only where the store lacks its result."""

from thermoseg.stages.context import Context
from thermoseg.stages.measure.batches import follow_batch
from thermoseg.stages.measure.events import find_events
from thermoseg.stages.measure.faces import STILLS
from thermoseg.stages.measure.recordings import RECORDINGS, batches_in, glance_at_recordings
from thermoseg.stages.measure.results import STUDY
from thermoseg.stages.measure.summary import summarise_batches
from thermoseg.stages.reuse import compute_missing, group_name, look_up
from thermoseg.stages.view import Additions, View

VERSION = 4  # change it whenever tracks, quality, corrections or sums may come out differently


def measure_study(context: Context, view: View, tags: dict[str, str]) -> Additions:
    """Follow the people in a dataset, compare its conditions, and return the study's figures.

    The result also names the stored groups. It is empty if `pretrained` did not run. `tags` gives the
    catalogue's column for each tag of any dataset in the run, since faces.csv has one header.
    """
    if (finder := view.face_finder) is None:
        return Additions()
    recordings = glance_at_recordings(context, view)
    names = [name for name in recordings.table["recording"].unique() if name != STILLS]
    schedules, problems = find_events(view, names)

    shards, settings, calls = view.by_shard([finder]), view.settings, {}
    for batch in batches_in(recordings.table):
        own_shards = [shards[place].shards[0] for place in batch.shards]
        own_schedules = {name: schedules[name] for name in batch.recordings if name in schedules}
        faces = [shard.scores[finder].digest for shard in own_shards]
        inputs = (
            VERSION,
            view.name,
            tags,
            settings.one_person,
            batch.recordings,
            batch.glances,
            faces,
            own_schedules,
        )
        calls[group_name("followed", inputs)] = view.of_shards(own_shards), batch, own_schedules, tags

    group, is_stored, _ = look_up(context.store, STUDY, list(calls), settings.baseline, problems)
    if not is_stored:
        effort = context.effort_to_compute(len(view.filled), reads_pixels=False)
        compute_missing(context, f"{view.name}: following people", follow_batch, calls, effort)
        summary_call = {group: (view.name, settings, list(calls), problems)}
        compute_missing(
            context, f"{view.name}: comparing conditions", summarise_batches, summary_call, effort
        )
    figures = context.store.attributes(group)["figures"]
    return Additions({"temperatures": figures}, reductions={RECORDINGS.name: recordings.group, STUDY: group})
