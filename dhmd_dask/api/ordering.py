"""The options `smooth` and `local`, as they apply to the axes of a problem's bands."""

from dhmd_dask.api.options import Options
from dhmd_dask.api.problem import Problem
from dhmd_dask.errors import InputError
from dhmd_dask.posterior import NoiseOrder, Ordering


def ordering(
    problem: Problem, options: Options, samples: NoiseOrder, features: NoiseOrder
) -> Ordering:
    named, dims, plan = options.smooth, problem.layout.dims, problem.plan
    noise = (samples, features) if problem.rows_are_samples else (features, samples)
    sides = [
        (own, [not isinstance(named, tuple) or dims[axis] in named for axis in axes])
        for own, axes in zip(noise, (plan.row_axes, plan.column_axes), strict=True)
    ]
    return Ordering.of(sides, smooth=named is not False, local=bool(options.local))


def require_dims(problem: Problem, options: Options) -> None:
    dims = problem.layout.dims
    for name in options.smooth if isinstance(options.smooth, tuple) else ():
        if name not in dims:
            raise InputError(f"smooth names {name!r}; the dimensions are {list(dims)}")
