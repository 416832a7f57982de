import numpy as np


def test_a_round_with_fewer_channels_is_filled_up_with_zeros(fit, sample):
    rounds = np.moveaxis(sample.sections, -1, 1)
    wanted = fit.apply(rounds, axes="ZCYX")
    wanted[1, 2] = 0
    np.testing.assert_array_equal(fit.apply([rounds[0], rounds[1, :2], *rounds[2:]], axes="ZCYX"), wanted)
