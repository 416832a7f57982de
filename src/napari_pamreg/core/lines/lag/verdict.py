"""What can be concluded of a frame, and how a user is told. Fit files store the numbers."""

from enum import IntEnum


class Verdict(IntEnum):
    SOUND = 0  # corrected, or shown to need nothing
    BLANK = 1
    UNMATCHED = 2
    ADRIFT = 3
    SEAMLESS = 4  # needs nothing, whether its lines are rows or columns
    FAINT = 5
    AMBIGUOUS = 6
    ROUGH = 7
    PARTIAL = 8
    OVERRULED = 9
    UNSUITED = 10


FAILURES = {
    Verdict.BLANK: "it is blank, or holds only noise",
    Verdict.UNMATCHED: "its backward lines match the forward lines at no lag up to a quarter of the line",
    Verdict.ADRIFT: "it does not match the other frames, so its motion is unknown",
}
DOUBTS = {
    Verdict.FAINT: "neighbouring lines share too little to show a lag, or to rule one out",
    Verdict.AMBIGUOUS: "the opposite lag matches as well, as it does in a repeating pattern",
    Verdict.ROUGH: "it is corrected, but its lag is uncertain by a good part of a pixel",
    Verdict.PARTIAL: "some of its lines still do not match their neighbours",
    Verdict.OVERRULED: "the lag that was given makes its lines agree less than before",
    Verdict.UNSUITED: "the fit's lag would make its lines agree less, so it is not applied",
}
# The verdicts of frames whose lag is their own. The others borrow one, if their neighbours have any.
MEASURED = (Verdict.SOUND, Verdict.ADRIFT, Verdict.SEAMLESS, Verdict.ROUGH, Verdict.PARTIAL, Verdict.OVERRULED)
