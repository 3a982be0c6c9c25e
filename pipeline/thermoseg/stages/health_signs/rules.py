"""For each sign of health, the rule that compares the new frames with the archive: the earlier frames."""

from thermoseg.stages.health_signs.histograms import Histogram, Judgement, Oddity, SignHistory
from thermoseg.store.health import Range

# A finding needs so many odd frames, at so many times the archive's rate, and so seldom by chance.
FEWEST_ODD, TIMES_AS_OFTEN, BY_CHANCE = 3, 3, 1e-3
FEWEST_KNOWN = 5  # frames in the archive, for a measurement or a size to count as usual
TAIL = 0.05  # a measurement is usual between the archive's outer quantiles, or within a margin of the median
CONFIDENCE_FALL, SIZE_RATIO, DEGREES = 0.05, 1.5, 2.0  # the margins
BLUR_RATIO = 1.4  # of the edges' width, which differs less between the sharp frames of one camera
OF_THE_CONTRAST = 1 / 6  # in place of degrees; a face is about 12 degrees warmer than a room
LOW_CONFIDENCE = 0.8  # where there is no archive to compare with
LOW_CONFIDENCE_RATE = 0.15  # the share of frames that is then taken to be usual below it
CLEAR_BALANCE = 0.1  # an archive with less has no top and bottom to go by
MOST_SIZES = 200  # new frame sizes whose frames a finding can point to


def judge_flag(history: SignHistory, wording: str, least_rate: float, most_rate: float) -> Judgement:
    """Find whether far more new frames are flagged than in the archive. The figure is their count.

    The usual rate is the archive's share of flagged frames, raised to `least_rate` or lowered to `most_rate`
    if it lies outside them. `wording` ends the finding's sentence, which begins like "3 of 40 new frames".
    """
    flagged, oddities = 0, []
    for new, old in history.histograms():
        usual = new.usual_range(high=0)
        flagged += (count := new.count_outside(usual))
        old_rate = old.count_outside(usual) / (old.frames or 1)
        if is_too_many(count, new.frames, max(least_rate, min(old_rate, most_rate))):
            against = f", against {old_rate:.1%} before" if old_rate >= 0.001 else ""
            oddities.append(Oddity(f"{history.out_of_all(count)} {wording}{against}.", count, [usual]))
    return Judgement(flagged, oddities)


def judge_confidence(history: SignHistory) -> Judgement:
    """Find whether too many new frames have low confidence.

    The figure is how far the new frames' median lies below the archive's. If the archive has too few frames,
    the figure is 0, and a confidence counts as low if it is below `LOW_CONFIDENCE`.
    """
    fall, oddities = 0.0, []
    for new, old in history.histograms():
        if old.frames >= FEWEST_KNOWN:
            median = old.quantile(0.5)
            fall = round(median - new.quantile(0.5), 2)
            usual = widen_to_archive(old, round(median - CONFIDENCE_FALL, 2), None)
            rate, against = odd_rate_of(old, usual), f", against {median:.2f} before"
        else:
            usual = new.usual_range(low=LOW_CONFIDENCE)
            rate, against = LOW_CONFIDENCE_RATE, ""
        count = new.count_outside(usual)
        if is_too_many(count, new.frames, rate):
            confidence = new.median_outside(usual)
            sentence = f"Confidence is only about {confidence:.2f} on {history.out_of_all(count)}{against}."
            oddities.append(Oddity(sentence, count, [usual]))
    return Judgement(fall, oddities)


def judge_balance(history: SignHistory) -> Judgement:
    """Find whether too many new frames seem upside down. The figure is their count.

    A frame seems so if its top is warmer where the archive's frames have a warmer bottom, or the reverse.
    """
    count, oddities = 0, []
    for new, old in history.histograms():
        if old.frames < FEWEST_KNOWN or abs(median := old.quantile(0.5)) < CLEAR_BALANCE:
            continue
        # Turning a frame over negates its balance.
        low, high = (-median / 2, 1.0) if median > 0 else (-1.0, -median / 2)
        usual = widen_to_archive(old, low, high)
        count = new.count_outside(usual)
        if is_too_many(count, new.frames, odd_rate_of(old, usual)):
            sentence = f"{history.out_of_all(count)} seem upside down: their warmer end is the other one."
            oddities.append(Oddity(sentence, count, [usual]))
    return Judgement(count, oddities)


def judge_frame_size(history: SignHistory) -> Judgement:
    """Find the new frames of a size or type that the archive does not have. The figure is their count."""
    new, old = (
        profile[profile["sign"] == history.sign].groupby("source")["count"].sum()
        for profile in (history.arrived, history.before)
    )
    unknown = new[~new.index.isin(old.index)].sort_values(ascending=False)
    count = int(unknown.sum()) if len(old) else 0
    if not count or old.sum() < FEWEST_KNOWN * len(old):  # as when every frame has a size of its own
        return Judgement(count, [])
    sizes = unknown.index[0] + (" and others" if len(unknown) > 1 else "")
    sentence = f"The size or type of {history.out_of_all(count)} is new: {sizes}, after {old.idxmax()}."
    usual = [Range(sign=history.sign, source=size, high=0) for size in unknown.index[:MOST_SIZES]]
    return Judgement(count, [Oddity(sentence, count, usual)])


def judge_face_size(history: SignHistory) -> Judgement:
    """Find whether too many new faces are unusually large or small.

    The figure is how far the new median size lies from the archive's, either way, as a share of the
    archive's.
    """
    shift, oddities = 0.0, []
    for new, old in history.histograms():
        if old.frames < FEWEST_KNOWN or not (median := old.quantile(0.5)):
            continue
        shift = round(abs(new.quantile(0.5) / median - 1), 2)
        usual = widen_to_archive(old, median / SIZE_RATIO, median * SIZE_RATIO)
        count = new.count_outside(usual)
        if is_too_many(count, new.frames, odd_rate_of(old, usual)):
            ratio = new.median_outside(usual) / median
            sentence = f"Faces are {ratio:.1f} times their usual size in {history.out_of_all(count)}."
            oddities.append(Oddity(sentence, count, [usual]))
    return Judgement(shift, oddities)


def judge_edge_width(history: SignHistory) -> Judgement:
    """Find whether too many new frames are blurred: their edges are much wider than the archive's.

    The figure is the count of such frames.
    """
    blurred, oddities = 0, []
    for new, old in history.histograms():
        if old.frames < FEWEST_KNOWN or not (median := old.quantile(0.5)):
            continue
        usual = widen_to_archive(old, 0, median * BLUR_RATIO)
        blurred += (count := new.count_outside(usual))
        if is_too_many(count, new.frames, odd_rate_of(old, usual)):
            ratio = new.median_outside(usual) / median
            sentence = (
                f"{history.out_of_all(count)} are blurred: edges are {ratio:.1f} times as wide as usual."
            )
            oddities.append(Oddity(sentence, count, [usual]))
    return Judgement(blurred, oddities)


def judge_temperature(history: SignHistory) -> Judgement:
    """Find whether too many new frames are unusually warm or cool.

    The figure is how far the new median lies from the archive's, either way. With several sources, such as
    two units, it is the largest such distance.
    """
    largest_shift, oddities = 0.0, []
    for new, old in history.histograms():
        contrast = Histogram(history.before, "contrast", new.source)
        if old.frames < FEWEST_KNOWN or not contrast.frames:
            continue
        unit, part = new.source.split()
        median = old.quantile(0.5)
        largest_shift = max(largest_shift, abs(new.quantile(0.5) - median))
        margin = DEGREES if unit == "C" else OF_THE_CONTRAST * contrast.quantile(0.5)
        # People differ by degrees, so the next person may well be cooler or warmer than all so far.
        low = min(median - margin, old.quantile(TAIL) - margin / 2)
        high = max(median + margin, old.quantile(1 - TAIL) + margin / 2)
        usual = old.usual_range(low, high)
        count = new.count_outside(usual)
        if is_too_many(count, new.frames, odd_rate_of(old, usual)):
            what = "Faces read" if part == "face" else "The warmest parts read"
            value = new.median_outside(usual)
            sentence = f"{what} {value:g} {unit} in {history.out_of_all(count)}, against {median:g} before."
            oddities.append(Oddity(sentence, count, [usual]))
    return Judgement(round(largest_shift, 4), oddities)


def widen_to_archive(archive: Histogram, low: float, high: float | None) -> Range:
    """Widen the range from `low` to `high` until it holds nearly all of the archive's values.

    The lowest and the highest share `TAIL` of the values may stay outside. If `high` is None, the range has
    no upper bound.
    """
    widened_high = None if high is None else max(high, archive.quantile(1 - TAIL))
    return archive.usual_range(min(low, archive.quantile(TAIL)), widened_high)


def odd_rate_of(archive: Histogram, usual: Range) -> float:
    """Estimate the share of a healthy camera's frames that lie outside a range.

    The estimate is generous, since a small archive may not have shown all that is usual.
    """
    return max(TAIL, (archive.count_outside(usual) + 1) / (archive.frames + 2))


def is_too_many(count: int, frames: int, rate: float) -> bool:
    """Return whether `count` odd frames among `frames` are clearly more than the usual `rate` explains."""
    # Frames of a recording are no independent trials, so chance alone would be too easy to beat.
    if count < FEWEST_ODD or rate >= 1 or count / frames < min(TIMES_AS_OFTEN * rate, (1 + rate) / 2):
        return False
    from scipy.special import bdtrc  # late: most nights do not get this far

    return bool(bdtrc(count - 1, frames, rate) < BY_CHANCE)
