from thermoseg.recognition.eigenfaces import figures_of, tally_pairs


def validate(*arguments):
    """Each method's figures, from one portion that has all the probes."""
    return figures_of([tally_pairs(*arguments)])
