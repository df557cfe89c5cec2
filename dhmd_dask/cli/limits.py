"""Say what can be recovered from a matrix of a given shape and noise, before taking any data."""

import argparse
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from dhmd_dask.cli import _values
from dhmd_dask.errors import InputError

if TYPE_CHECKING:
    from dhmd_dask.arrays import Array
    from dhmd_dask.theory import Spectrum

_SIDES = ("row", "column")
_NOISE_OPTIONS = ("spread", "variances", "ar")
_DEFAULT_STRENGTHS = (1.5, 2.0, 4.0, 10.0)
_MAX_QUANTILES = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="take the shape, noise and components from a fitted model")
    for side in _SIDES:
        group = parser.add_argument_group(f"{side}s")
        group.add_argument(
            f"--{side}s", type=_values.positive, metavar="N", help="(as in the model or file)"
        )
        levels = group.add_mutually_exclusive_group()
        levels.add_argument(
            f"--{side}-spread",
            type=float,
            metavar="S",
            help=f"standard deviation of the log of each {side}'s noise variance (0)",
        )
        levels.add_argument(
            f"--{side}-variances", metavar="FILE", help=f"one for each {side}, as .npy or text"
        )
        group.add_argument(
            f"--{side}-ar",
            type=_values.numbers,
            metavar="A,...",
            help=f"autoregressive coefficients of the noise from {side} to {side}",
        )
    group = parser.add_argument_group("questions")
    group.add_argument(
        "--noise", type=float, default=1.0, metavar="RMS", help="multiplies the noise's rms (1)"
    )
    components = group.add_mutually_exclusive_group()
    components.add_argument(
        "--strengths",
        type=_values.numbers,
        metavar="S,...",
        help="components in multiples of the faintest that can be found (1.5,2,4,10)",
    )
    components.add_argument(
        "--amplitudes", type=_values.numbers, metavar="A,...", help="components as rms per entry"
    )
    group.add_argument(
        "--overlap",
        type=float,
        default=0.5,
        metavar="Q",
        help="the wanted squared cosine with a component's pattern over the columns (0.5)",
    )


def run(args: argparse.Namespace) -> None:
    from dhmd_dask import theory

    for name in ("noise", "strengths", "amplitudes"):
        given = getattr(args, name)
        if not all(0 < x < math.inf for x in ([given] if name == "noise" else given or [])):
            raise InputError(f"--{name} must be positive and finite")
    amplitudes = None
    if args.model is None:
        (rows, n_rows), (columns, n_columns) = (_described_side(args, side) for side in _SIDES)
    else:
        (rows, columns), (n_rows, n_columns), amplitudes = _fitted(args)
    noise = rows.scaled(args.noise**2), columns
    aspect, root_n = n_rows / n_columns, math.sqrt(n_rows)

    faintest = theory.faintest_amplitude(*noise, n_rows, n_columns)
    whitening = theory.whitening_threshold(*noise, aspect) / root_n
    wanted = theory.amplitude_for_overlap(args.overlap, *noise, n_rows, n_columns)
    if args.amplitudes:
        amplitudes = args.amplitudes
    elif args.strengths or amplitudes is None:
        amplitudes = [faintest * multiple for multiple in args.strengths or _DEFAULT_STRENGTHS]

    print(f"{n_rows:,} rows x {n_columns:,} columns. The faintest component, as rms per entry,")
    for question, amplitude in (
        ("that any method can find", faintest),
        ("that whitening and an SVD can find", whitening),
        (f"that reaches column overlap {args.overlap:g}", wanted),
    ):
        print(f"  {question:<36}{amplitude:<11.4g}(strength {amplitude / faintest:.3g})")

    table: list[tuple[str, ...]] = [
        ("", "", "row", "column", "least", "whitening", "rows to", "rows for"),
        ("amplitude", "strength", "overlap", "overlap", "error", "error", "find it", "overlap"),
    ]
    for amplitude in amplitudes:
        best = theory.fixed_point(amplitude * root_n, *noise, aspect)
        rival = theory.whitening_limit(amplitude * root_n, *noise, aspect)
        figures = best.row_overlap, best.column_overlap, best.least_error, rival.error
        needed = (theory.rows_needed(amplitude, q, *noise, n_columns) for q in (0, args.overlap))
        table.append(
            (
                *(f"{x:.4g}" for x in (amplitude, amplitude / faintest)),
                *(f"{x:.3g}" for x in figures),
                *(f"{count:,}" if count < 1e12 else f"{count:.3g}" for count in needed),
            )
        )
    if amplitudes:
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        print(
            "", *("  ".join(map(str.rjust, row, widths, strict=False)) for row in table), sep="\n"
        )


def _fitted(
    args: argparse.Namespace,
) -> tuple[tuple[Spectrum, Spectrum], tuple[int, int], list[float]]:
    """A model's noise spectra, its shape unless another is asked for, and its amplitudes."""
    from dhmd_dask.api.denoiser import Denoiser

    for option in (f"{side}_{name}" for side in _SIDES for name in _NOISE_OPTIONS):
        if getattr(args, option) is not None:
            raise InputError(f"--model sets the noise; leave out --{option.replace('_', '-')}")
    model = Denoiser.load(args.model)
    shape = args.rows or model.shape_[0], args.columns or model.shape_[1]
    return model.noise_spectra_, shape, [float(a) for a in model.amplitudes_ if a > 0]


def _described_side(args: argparse.Namespace, side: str) -> tuple[Spectrum, int]:
    """The noise spectrum and the number of lines that the options give for one side."""
    import numpy as np
    from scipy.special import ndtri

    from dhmd_dask import noise

    size = getattr(args, f"{side}s")
    spread, path, coefficients = (getattr(args, f"{side}_{name}") for name in _NOISE_OPTIONS)
    if path is not None:
        variances = _read_variances(Path(path))
    elif size is None:
        raise InputError(f"give --{side}s, --{side}-variances or --model")
    elif not 0 <= (spread or 0) <= 10:
        raise InputError(f"--{side}-spread is {spread}; give a number from 0 to 10")
    else:
        # Quantiles describe a typical draw without the luck of any one.
        count = min(size, _MAX_QUANTILES)
        logs = (spread or 0) * ndtri((np.arange(count) + 0.5) / count)
        variances = np.random.default_rng(0).permutation(np.exp(logs))
    covariance = noise.as_covariance(variances, variances.size, f"--{side}-variances")
    if coefficients:
        covariance = noise.Scaled(noise.AR(coefficients, variances.size), variances)
    return covariance.spectrum(), size or variances.size


def _read_variances(path: Path) -> Array:
    import numpy as np

    try:
        with warnings.catch_warnings(action="error"):
            values = np.load(path) if path.suffix == ".npy" else np.loadtxt(path, ndmin=1)
    except (OSError, EOFError, ValueError, UserWarning) as error:
        raise InputError(f"cannot read variances from {path}: {error}") from None
    if np.ndim(values) != 1:
        raise InputError(f"{path} has shape {np.shape(values)}; give one variance for each line")
    return np.asarray(values)
