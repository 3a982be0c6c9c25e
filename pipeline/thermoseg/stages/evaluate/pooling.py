"""The figures of a cross-validation: all folds together, with intervals and paired differences."""

from copy import deepcopy

from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.breakdown import INTERVALS, RESAMPLED
from thermoseg.stages.evaluate.method_order import method_to_compare_with, methods_by_error
from thermoseg.stages.evaluate.totals import TOTALS, Totals
from thermoseg.stages.view import Additions, View


def pool_folds(context: Context, view: View) -> Additions:
    """If a dataset has several folds, give each method the figure `pooled`: its intervals over all folds."""
    if not view.record.figures["split"]["folds"] or INTERVALS not in view.record.derived:
        return Additions()
    resampled = context.store.attributes(view.record.derived[INTERVALS])
    ranked = methods_by_error(view, Totals(view.reduced(TOTALS.name)))
    methods = deepcopy(view.record.figures["methods"])
    for number, name in enumerate(view.methods):
        differences = resampled["e1"]["differences"][str(number)]
        methods[name]["pooled"] = {
            "intervals": {measure: resampled[measure]["intervals"].get(str(number)) for measure in RESAMPLED},
            "e1_differences": {
                view.methods[int(other)]: difference for other, difference in differences.items()
            },
            "best": ranked[0],
            "against": method_to_compare_with(context.job.report.against, ranked),
        }
    return Additions({"methods": methods})
