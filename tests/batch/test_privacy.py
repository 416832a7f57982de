"""What users pass on, such as reports and fits, does not tell where their files lie."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.batch.naming import Source, input_names, output_names, without_folders

HOME = "Ada Lovelace"


def test_nothing_in_a_batchs_folder_names_the_folders_above(recording, tmp_path):
    home = tmp_path / HOME
    source, weights = recording(f"{HOME}/in/day 1/a.tif"), home / "my nets/net.safetensors"
    pr.train_lines([pr.read(source)], weights, method="paper", width=4, steps=1)
    (home / "in/cut.tif").write_bytes(b"II*\0")
    recording(f"{HOME}/in/taken.tif"), recording(f"{HOME}/out/taken.ome.tif")
    rows = pr.run_batch(home / "in", home / "out", pr.LineSettings(method="paper", weights=weights))
    assert [row.state for row in rows] == ["failed", "done", "failed"]
    for file in [weights, *filter(Path.is_file, (home / "out").rglob("*"))]:
        assert not any(word.encode() in file.read_bytes() for word in [*HOME.split(), tmp_path.name]), file
    page = (home / "out/report.html").read_text("utf-8")
    assert all(text in page for text in ["in/day 1/a.tif", "weights=net.safetensors", "taken.ome.tif exists"])


def test_a_saved_section_fit_names_its_weights_and_not_their_folder(recording, tmp_path):
    fit = pr.fit_sections(pr.read(recording("a.tif", lag=0)).data, features="sift")
    replace(fit, settings=pr.SectionSettings(weights=tmp_path / HOME / "net.safetensors")).save(tmp_path / "fit")
    content = (tmp_path / "fit").read_bytes()
    assert b"net.safetensors" in content and HOME.encode() not in content


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("{folder}/a.tif is cut (no '{folder}/sub/b.tif').", "a.tif is cut (no 'sub/b.tif')."),
        ("OSError: /opt/ada/lib/x.so: bad", "OSError: x.so: bad"),
        (r"C:\Users\ada\x.bin, 'D:\\ada\\y.bin', \\server\ada\z.bin", "x.bin, 'y.bin', z.bin"),
        ("See https://example.org/a/b, in/day/a.tif and/or 1/2.", None),
    ],
)
def test_messages_lose_their_folders_and_nothing_else(tmp_path, message, expected):
    folder = tmp_path / HOME
    found = without_folders(message.replace("{folder}/", str(folder / "x")[:-1]), [folder / "a.tif"])
    assert found == (expected or message)


PARTS = st.lists(st.sampled_from(["a", "A", "a_a", "a.1", "a_1"]), min_size=1, max_size=4)


@given(st.sets(st.tuples(PARTS.map("/".join), st.sampled_from(["", "0", "1: left"])), max_size=12), st.booleans())
def test_every_input_gets_a_name_and_an_output_of_its_own(found, as_folders):
    root = Path.cwd() / HOME
    sources = [Source(root / "in" / f"{path}.tif", scene) for path, scene in sorted(found)]
    names = input_names(sources, [source.path for source in sources])
    outputs = output_names(sources, root / "out", "" if as_folders else ".tif", {}, [])
    assert len(set(names)) == len({output.name.casefold() for output in outputs}) == len(sources)
    assert not any(HOME in name for name in names)
