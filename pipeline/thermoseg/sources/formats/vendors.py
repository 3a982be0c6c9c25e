"""Cameras' own formats that are not read, and how to get their frames out."""

RAW_DUMP = (
    "binary data with no header, such as a raw dump, whose size and type cannot be known; load it with "
    "numpy.fromfile(path, dtype).reshape(-1, height, width), and save that with numpy.save"
)

_ADVICE = {
    "irb": "InfraTec's IRB format is not read; export the temperatures from IRBIS as ASCII (.asc)",
    "is2": "Fluke's IS2 format is not read; export the temperatures from SmartView or Fluke Connect as text",
    "is3": "Fluke's IS3 format is not read; export its frames' temperatures from SmartView as text",
    "bmt": "Testo's BMT format is not read; export the temperatures from IRSoft to Excel, then to CSV",
    "ravi": "Optris's RAVI format is not read; play it in PIX Connect, and save snapshots as text (.csv)",
    "ats": "FLIR's ATS format is not read; export it from Research Studio as 16-bit or float TIFF",
    "sfmov": "FLIR's SFMOV format is not read; export it from Research Studio as 16-bit or float TIFF",
    "raw": RAW_DUMP,
    "bin": RAW_DUMP,
    "y16": RAW_DUMP,
}


def advice(suffix: str) -> str:
    """Why files with this suffix are not read and what to do about it, or "" if it is not one of these."""
    return _ADVICE.get(suffix, "")
