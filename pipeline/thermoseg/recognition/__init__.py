"""Recognises people from their faces, in two independent ways.

Eigenface validation asks whether better masks give better recognition. Its entry is
`eigenfaces.tally_pairs`, which measures distances with `leave_one_out` or `folds` (both built on
`components`), and sums them up with `tally` and `jackknife`.

SIFT verification checks a claimed identity. `crops` and `skin` cut the face out, `sift` describes it, and
`gallery` matches it with the help of `tree` and `geometry`. `experiment` measures the error rates, and
`calibration` sets a Verifier's threshold.

Both use `sessions`, `options` and `kernels`. A probe is a face to be recognised, and the gallery holds the
known faces. A genuine pair shows one person twice, and an impostor pair shows two people.
"""
