import numpy as np
import pytest
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.cli.app import run


@pytest.fixture(scope="session")
def scene():
    values = ndimage.gaussian_filter(np.random.default_rng(0).random((200, 200)), 2)
    return (255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)


@pytest.fixture(scope="session")
def frames(scene):
    """Three frames whose backward columns lag by 3 pixels."""
    data = np.stack([scene[:64, at : at + 72] for at in (0, 60, 120)])
    data[..., 1::2] = np.roll(data[..., 1::2], 3, axis=1)
    return data


@pytest.fixture(scope="session")
def sections(scene):
    return [scene[:160, :160], scene[12:172, 5:165], scene[20:170, 30:190]]


@pytest.fixture
def pamreg(tmp_path, monkeypatch, capsys, frames):
    """Runs a command line in a folder that holds scan.tif. Returns its output, or its one line of error."""
    monkeypatch.chdir(tmp_path)
    pr.write("scan.tif", frames, axes="TYX")

    def command(line, status=0):
        found = run(line.split())
        printed = capsys.readouterr()
        assert found == status, printed.err
        assert len(printed.err.splitlines()) == bool(status)
        return printed.err if status else printed.out

    return command
