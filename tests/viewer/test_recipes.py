import shlex

import pytest

from napari_pamreg.core.errors import PamregError
from napari_pamreg.viewer.recipes import quoted


@pytest.mark.parametrize("word", ["=1+1", "<b>", "it's", 'a "b"', "$HOME; `x` & y"])
def test_a_posix_shell_reads_a_name_as_it_is(word):
    assert shlex.split(quoted(word, windows=False)) == [word]


def test_windows_names_are_quoted_for_both_shells_or_refused():
    assert quoted(r"C:\data\scan.tif", windows=True) == r"C:\data\scan.tif"
    assert quoted(r"\\lab\d$\a & b.tif", windows=True) == r'"\\lab\d$\a & b.tif"'
    for word in ("%PATH%.tif", "$env.tif", "a`b.tif"):
        with pytest.raises(PamregError, match="Copy as Python"):
            quoted(word, windows=True)
