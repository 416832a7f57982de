"""A fit notes the way to its source, and never the place."""

import pytest

import napari_pamreg as pr
from napari_pamreg.core.lines.scanner import sample_recording
from napari_pamreg.core.storage import retrieve, store
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.results import check_is_no_result, is_result_of
from napari_pamreg.jobs.sources import SourceFile, save_fit, sources_of


@pytest.fixture(scope="module")
def fit():
    return pr.fit_lines(sample_recording(1, 64), method="geometry")


def test_a_result_names_its_source_and_a_source_is_no_result(fit, tmp_path):
    (source := tmp_path / "scan.tif").touch()
    for name in ("scan.tif.pamreg", "out.tif.pamreg"):
        save_fit(fit, tmp_path / name, [SourceFile(source, Layout())])
    assert not is_result_of(fit, source)
    with pytest.raises(pr.PamregError, match=r"made from, .*scan\.tif"):
        check_is_no_result(fit, tmp_path / "out.tif")


def test_the_way_into_a_home_folder_is_not_told(fit, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "ada"))
    save_fit(fit, saved := tmp_path / "scan.tif.pamreg", [SourceFile(tmp_path / "ada/data/scan.tif", Layout())])
    assert b"ada/" not in saved.read_bytes() and sources_of(saved)[0].path.name == "scan.tif"
    assert is_result_of(fit, tmp_path / "scan.tif")


def test_a_note_that_is_not_relative_is_refused(fit, tmp_path):
    fit.save(saved := tmp_path / "fit.pamreg")
    kind, record, arrays, _ = retrieve(saved, fit.KIND)
    assert sources_of(saved) == []
    store(saved, kind, record | {"sources": [{"path": str(tmp_path / "scan.tif"), "layout": {}}]}, arrays)
    with pytest.raises(pr.PamregError, match="damaged"):
        sources_of(saved)
