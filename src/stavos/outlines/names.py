"""What a guide's file name says: NAME or NAME_FRAME, as .json, .roi, _RoiSet.zip or _mask.png."""

import re
from dataclasses import dataclass

_NAME = re.compile(
    r"(?P<whole>(?P<stem>.*?)(?:(?:_|_?frame[_-]?)(?P<frame>\d+))?)"
    r"(?P<kind>\.json|\.roi|_roiset\.zip|_mask\.\w+|(?P<other>\.\w+))",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class GuideName:
    #: In lower case: the recording's name, with and without the number that may be a frame.
    whole: str
    stem: str
    frame: int | None
    #: Whether the name alone marks the file as an outline. A plain picture may be a frame.
    is_marked: bool


def parse_guide_name(name: str) -> GuideName:
    """Frame 28 in `N0072_28.json` and `N0072_28_mask.png`; none in `N0072.json`."""
    found = _NAME.fullmatch(name)
    if not found:
        return GuideName(name.casefold(), name.casefold(), None, False)
    frame = int(found["frame"]) if found["frame"] else None
    return GuideName(found["whole"].casefold(), found["stem"].casefold(), frame, not found["other"])
