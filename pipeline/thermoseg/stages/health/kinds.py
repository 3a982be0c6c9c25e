"""Every kind of finding that a verdict can have, with the words that name the kind to users."""

from thermoseg.stages.health_signs import SIGNS
from thermoseg.stages.measure.findings import STUDY_CHECKS

LOST_SUBJECTS, LOST_FRAMES = "lost_subjects", "lost_frames"
NEW_FAULTS = "new_faults"  # unreadable files and failed masks

TITLES = {
    **{kind: sign.title for kind, sign in SIGNS.items()},
    **{kind: check.title for kind, check in STUDY_CHECKS.items()},
    LOST_SUBJECTS: "lost subjects",
    LOST_FRAMES: "lost frames",
    NEW_FAULTS: "new faults",
}
