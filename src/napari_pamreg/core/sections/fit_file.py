"""A section fit as a JSON record and flat arrays, and back. Nothing stored is trusted."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from napari_pamreg.core.sections.links import SOURCES, Basis, Link, Matches
from napari_pamreg.core.sections.pieces import MAX_PIECES, NO_PIECE, Pieces
from napari_pamreg.core.sections.series import MAX_SECTIONS, MAX_SIDE
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.placement import Measurements, Placement, is_sound
from napari_pamreg.core.sections.stack.verdicts import STATUSES
from napari_pamreg.core.sections.transforms import corners, is_plausible, resizing
from napari_pamreg.core.storage import Stored

# Each array's dtype and shape. A letter is a length that must be the same wherever it appears.
LAYOUT: dict[str, tuple[type, tuple[int | str, ...]]] = {
    "shapes": (np.int64, ("N", 2)),
    "scales": (np.float64, ("N", 2)),
    "blank": (np.bool_, ("N",)),
    "excluded": (np.bool_, ("N",)),
    "pattern": (np.bool_, ("H", "W")),
    "matrices": (np.float64, ("N", 3, 3)),
    "knots": (np.float32, ("N", "R", "C", 2)),
    "knot_grid": (np.float64, (2, 2)),
    "quality": (np.float64, ("N",)),
    "link_fixed": (np.int64, ("L",)),
    "link_moving": (np.int64, ("L",)),
    "link_matrix": (np.float64, ("L", 3, 3)),
    "link_anchors": (np.float64, ("L", 9, 2)),
    "link_scatter": (np.float64, ("L",)),
    "link_weight": (np.float64, ("L",)),
    "link_quality": (np.float64, ("L",)),
    "link_manual": (np.bool_, ("L",)),
    "link_basis": (np.uint8, ("L",)),
    "link_face_in_doubt": (np.bool_, ("L",)),
    "link_flow_spacing": (np.int64, ("L",)),
    "match_counts": (np.int64, ("L",)),
    "match_fixed": (np.float32, ("M", 2)),
    "match_moving": (np.float32, ("M", 2)),
    "match_inliers": (np.bool_, ("M",)),
    "match_source": (np.uint8, ("M",)),
    "flow_shapes": (np.int64, ("L", 2)),
    "flows": (np.float32, ("F", 2)),
    "ignored_sections": (np.int64, ("I",)),
    "ignored_shapes": (np.int64, ("I", 2)),
    "ignored_bits": (np.uint8, ("B",)),
    "corrected": (np.int64, ("U",)),
    "crowded": (np.int64, ("S",)),
    "torn_sections": (np.int64, ("T",)),
    "torn_counts": (np.int64, ("T",)),  # of their pieces
    "torn_shapes": (np.int64, ("T", 2)),  # of their maps
    "torn_zoom": (np.float64, ("T", 2)),
    "torn_astray": (np.float64, ("T",)),
    "torn_matrices": (np.float64, ("P", 3, 3)),
    "torn_tissue": (np.int8, ("A",)),
}
MEASURED = ("shapes", "scales", "blank", "excluded", "pattern")
PLACEMENT = ("matrices", "knots", "knot_grid", "quality")
LINK = tuple(name.removeprefix("link_") for name in LAYOUT if name.startswith("link_"))
SINCE_FORMAT_2 = ("link_basis", "link_face_in_doubt", "ignored_", "torn_", "crowded")
MAX_WORKING_SIDE = 20_000
MAX_PADDING = 8  # times a working image's side: how far the map of its pieces, and their moves, may reach


def pack(
    settings: SectionSettings, measurements: Measurements, placement: Placement
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    links, torn = measurements.links, measurements.pieces.values()
    matches = Matches.joined(*(link.matches for link in links))
    values = {
        **{name: getattr(measurements, name) for name in MEASURED},
        **{name: getattr(placement, name) for name in PLACEMENT},
        **{f"link_{name}": [getattr(link, name) for link in links] for name in LINK},
        **{f"match_{name}": column for name, column in matches._asdict().items()},
        "match_counts": [len(link.matches.fixed) for link in links],
        "ignored_sections": list(measurements.ignored),
        "ignored_shapes": [mask.shape for mask in measurements.ignored.values()],
        "ignored_bits": np.concatenate([np.zeros(0, np.uint8), *map(np.packbits, measurements.ignored.values())]),
        "corrected": sorted(measurements.corrected),
        "crowded": sorted(measurements.crowded),
        "torn_sections": list(measurements.pieces),
        "torn_counts": [len(pieces) for pieces in torn],
        "torn_shapes": [pieces.tissue.shape for pieces in torn],
        "torn_zoom": [pieces.zoom for pieces in torn],
        "torn_astray": [pieces.astray for pieces in torn],
        "torn_matrices": [matrix for pieces in torn for matrix in pieces.matrices],
        "torn_tissue": np.concatenate([np.zeros(0, np.int8), *(pieces.tissue.ravel() for pieces in torn)]),
        "flow_shapes": [link.flow.shape[:2] for link in links],
        "flows": np.concatenate([np.zeros((0, 2), np.float32), *(link.flow.reshape(-1, 2) for link in links)]),
    }
    arrays = {}
    for name, (dtype, shape) in LAYOUT.items():
        array: np.ndarray = np.asarray(values[name], dtype)
        arrays[name] = array if array.ndim == len(shape) else array.reshape(0, *map(int, shape[1:]))
    record = {
        # A folder's name is private, and of no use on another computer. A Windows path also parts at a slash.
        "settings": settings.model_dump(mode="json")
        | {"weights": settings.weights and PureWindowsPath(settings.weights).name},
        "reference": placement.reference,
        "status": placement.status,
        "reasons": placement.reasons,
    }
    return record, arrays


def unpack(stored: Stored) -> tuple[SectionSettings, Measurements, Placement]:
    record, arrays = stored.record, _from_format_1(stored.arrays) if stored.format == 1 else stored.arrays
    lengths = _lengths(arrays)
    count, reference = lengths["N"], record["reference"]
    status, reasons = tuple(record["status"]), tuple(map(str, record["reasons"]))
    _require(0 < count <= MAX_SECTIONS and len(status) == len(reasons) == count, "the number of sections")
    _require(type(reference) is int and 0 <= reference < count and set(status) <= set(STATUSES), "the status")
    _require(_within(arrays["corrected"], 0, count - 1), "the repairs")
    _require(_within(arrays["crowded"], 0, count - 1), "the slides")
    _check_geometry(arrays, reference)
    measurements = Measurements(
        **{name: arrays[name] for name in MEASURED},
        links=_links(arrays, lengths),
        ignored=_ignored(arrays, lengths),
        pieces=_pieces(arrays, lengths),
        crowded=frozenset(arrays["crowded"].tolist()),
        corrected=frozenset(arrays["corrected"].tolist()),
    )
    solved = {name: arrays[name] for name in PLACEMENT}
    placement = Placement(reference=reference, status=status, reasons=reasons, posed=None, **solved)
    return SectionSettings(**record["settings"]), measurements, placement


def _from_format_1(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Add the arrays that format 1 lacks, as zeros: every link rests on detail, and nothing is ignored or torn.

    Of the corrected sections it tells only those whose pose the user fixed.
    """
    lengths = {"N": len(arrays["shapes"]), "L": len(arrays["link_fixed"])}
    added: dict[str, np.ndarray] = {
        name: np.zeros([lengths.get(n, 0) if isinstance(n, str) else n for n in shape], dtype)
        for name, (dtype, shape) in LAYOUT.items()
        if name.startswith(SINCE_FORMAT_2)
    }
    return {**added, "corrected": np.unique(arrays["link_moving"][arrays["link_manual"]]), **arrays}


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"The stored fit is wrong in {part}.")


def _within(values: np.ndarray, low: float, high: float) -> bool:
    return bool(((values >= low) & (values <= high)).all())


def _lengths(arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for name, (dtype, shape) in LAYOUT.items():
        array = arrays[name]
        _require(array.dtype == dtype and array.ndim == len(shape) and np.isfinite(array).all(), name)
        for wanted, length in zip(shape, array.shape, strict=True):
            _require(length == (lengths.setdefault(wanted, length) if isinstance(wanted, str) else wanted), name)
    return lengths


def _check_geometry(arrays: Mapping[str, np.ndarray], reference: int) -> None:
    shapes, scales = arrays["shapes"], arrays["scales"]
    _require(_within(shapes, 1, MAX_SIDE) and _within(scales, 1e-6, MAX_WORKING_SIDE), "the sizes")
    sizes = shapes * scales
    _require(_within(sizes, 0, MAX_WORKING_SIDE), "the sizes")
    with np.errstate(all="ignore"):
        poses = resizing(scales[reference]) @ arrays["matrices"] @ resizing(1 / scales)
    reach = sizes.max() * (len(sizes) + 8)  # each section overlaps its neighbour
    _require(_within(poses, -reach, reach) and is_sound(poses, sizes).all(), "the matrices")
    side = sizes.max() / scales[reference].min()
    _require(_within(arrays["knots"], -side, side) and (arrays["knot_grid"][1] > 1e-3).all(), "the deformation")


def _ignored(arrays: Mapping[str, np.ndarray], lengths: dict[str, int]) -> dict[int, np.ndarray]:
    sections, shapes = arrays["ignored_sections"], arrays["ignored_shapes"]
    _require(_within(sections, 0, lengths["N"] - 1) and _within(shapes, 1, MAX_WORKING_SIDE), "the masks")
    byte_counts = -(-shapes.prod(1) // 8)
    _require(byte_counts.sum() == lengths["B"], "the masks")
    packed = np.split(arrays["ignored_bits"], np.cumsum(byte_counts))[:-1]
    return {
        int(index): np.unpackbits(bits, count=shape.prod()).reshape(shape) > 0
        for index, shape, bits in zip(sections, shapes, packed, strict=True)
    }


def _pieces(arrays: Mapping[str, np.ndarray], lengths: dict[str, int]) -> dict[int, Pieces]:
    sections, counts, shapes, zooms = (arrays[f"torn_{name}"] for name in ("sections", "counts", "shapes", "zoom"))
    _require(_within(sections, 0, lengths["N"] - 1) and _within(arrays["torn_astray"], 0, 1), "the pieces")
    _require(_within(counts, 1, MAX_PIECES) and counts.sum() == lengths["P"], "the pieces")
    _require(_within(shapes, 1, MAX_WORKING_SIDE) and shapes.prod(1).sum() == lengths["A"], "the pieces")
    sizes = (arrays["shapes"] * arrays["scales"])[sections]
    _require(_within(zooms, 1e-3, 1) and _within(shapes / zooms / sizes, 0.5, MAX_PADDING), "the pieces")
    matrices = np.split(arrays["torn_matrices"], np.cumsum(counts)[:-1])
    tissues = np.split(arrays["torn_tissue"], np.cumsum(shapes.prod(1))[:-1])
    pieces = {}
    for k, index in enumerate(sections.tolist()):
        reach = MAX_PADDING * sizes.max()
        _require(
            _within(matrices[k], -reach, reach) and is_plausible(matrices[k], corners(sizes[k])).all(), "the pieces"
        )
        _require(np.array_equal(np.union1d(tissues[k], NO_PIECE), np.arange(NO_PIECE, counts[k])), "the pieces")
        pieces[index] = Pieces(matrices[k], tissues[k].reshape(shapes[k]), zooms[k], float(arrays["torn_astray"][k]))
    return pieces


def _links(arrays: Mapping[str, np.ndarray], lengths: dict[str, int]) -> list[Link]:
    fixed, moving, counts, flows = (arrays[n] for n in ("link_fixed", "link_moving", "match_counts", "flow_shapes"))
    _require(_within(np.r_[fixed, moving], 0, lengths["N"] - 1) and (fixed != moving).all(), "the links")
    _require(_within(arrays["link_weight"], 1e-12, 1e6) and _within(arrays["link_scatter"], 0, 1e6), "the links")
    _require(_within(arrays["link_anchors"], -1e6, 1e6) and _within(arrays["link_matrix"], -1e6, 1e6), "the links")
    _require(is_sound(arrays["link_matrix"], (arrays["shapes"] * arrays["scales"])[moving]).all(), "the links")
    _require((arrays["link_basis"] < Basis.NOTHING).all(), "the links")
    _require(_within(counts, 0, lengths["M"]) and counts.sum() == lengths["M"], "the matches")
    _require(_within(arrays["match_source"], 0, len(SOURCES) - 1), "the matches")
    _require(_within(arrays["link_flow_spacing"], 1, MAX_WORKING_SIDE), "the flows")
    _require(_within(arrays["flows"], -MAX_WORKING_SIDE, MAX_WORKING_SIDE), "the flows")
    _require(_within(flows, 0, lengths["F"]) and flows.prod(1).sum() == lengths["F"], "the flows")
    matches = [np.split(arrays[f"match_{name}"], np.cumsum(counts)[:-1]) for name in Matches._fields]
    cells = np.split(arrays["flows"], np.cumsum(flows.prod(1))[:-1])
    columns = {name: arrays[f"link_{name}"] for name in LINK}
    return [
        Link(
            **{name: column[k].item() if column.ndim == 1 else column[k] for name, column in columns.items()},
            matches=Matches(*(column[k] for column in matches)),
            flow=cells[k].reshape(*flows[k], 2),
        )
        for k in range(lengths["L"])
    ]
