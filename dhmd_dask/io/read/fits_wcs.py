"""The world coordinates of a FITS image."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.io._extras import import_extra

_STANDARD = re.compile(
    r"(WCS(AXES|NAME)|C(TYPE|UNIT|RPIX|RVAL|DELT|ROTA|NAME)\d+|(CD|PC|PV|PS)\d+_?\d+|L(ON|AT)POLE"
    r"|RADE(C?)SYS|EQUINOX|EPOCH|REST(FRE?Q|WAV)|SPECSYS|SSYS...|VEL(REF|OSYS)|TIME(SYS|UNIT)"
    r"|(MJD|DATE)(-OBS|-AVG|REF)|OBSGEO-.)[A-Z]?"
)
_KEPT = re.compile(  # Also those of SIP, IRAF and the Digitized Sky Survey.
    _STANDARD.pattern
    + r"|[AB]P?_(ORDER|DMAX|\d+_\d+)|DC-FLAG|WAT\d_\d+|PLT.+|PPO\d|AMD[XY]\d+|CNPIX\d|[XY]PIXELSZ"
)


def world_coordinates(header: Any, dims: tuple[str, ...], shape: tuple[int, ...]) -> xr.Coordinates:
    """Each axis that stands alone, in the header's unit, and all the cards as text.

    The cards are copied, since wcslib would rewrite them in its own units or reject them.
    """
    signs = filter(re.compile(r"CTYPE\d|CRVAL\d|PLTRAH").fullmatch, header)
    if all(header[key] == "" for key in signs):
        return xr.Coordinates()
    kept = type(header)([card for card in header.cards if _KEPT.fullmatch(card.keyword)], copy=True)
    for key in list(kept["CUNIT*"]):
        kept[key] = _standard_unit(str(kept[key])) or kept[key]
    coords: dict[str, Any] = {"wcs": ((), 0, {"header": kept.tostring()})}
    for number, (dim, size) in enumerate(zip(dims[::-1], shape[::-1], strict=True), 1):
        # Without a unit, the slowest axis only counts frames, along which files may be joined.
        is_count = number == len(dims) and not header.get(f"CUNIT{number}")
        with suppress(ValueError, KeyError, MemoryError):  # wcslib's ways to reject an axis.
            if f"CRVAL{number}" in kept and (axis := _axis(kept, number, size, is_count)):
                coords[dim] = dim, *axis
    on_sky = re.match("RA--|.LON", str(header.get("CTYPE1")))
    if on_sky and len(dims) == 2 and "T" in str(header.get("DATE-OBS")):
        with suppress(ValueError):  # By this, a pattern stacks exposures.
            coords["time"] = np.datetime64(header["DATE-OBS"].removesuffix("Z"), "ns")
    return xr.Coordinates(coords)


def _axis(header: Any, number: int, size: int, is_count: bool) -> tuple[Any, dict[str, str]] | None:
    unit, kind = (str(header.get(f"{key}{number}", "")) for key in ("CUNIT", "CTYPE"))
    if re.match("RA--|DEC-|.L(ON|AT)|..L[NT]-", kind):
        return None
    cards = [c for c in header.cards if _STANDARD.fullmatch(c.keyword)]
    # Without a unit that it knows, wcslib leaves the numbers as they are.
    usable = [c for c in cards if "CUNIT" not in c.keyword or _standard_unit(str(c.value))]
    wcs = import_extra("astropy.wcs", "fits").WCS(type(header)(usable), naxis=[number])
    if is_count and not wcs.has_spectral:
        return None
    world = wcs.pixel_to_world_values(np.arange(size))
    if _standard_unit(unit):
        world = wcs.wcs.cunit[0].to(unit, world)
    world = 10**world if header.get("DC-FLAG") == 1 and number == 1 else world
    attrs = {"units": unit or str(wcs.wcs.cunit[0]), "long_name": kind}
    return world, {key: value for key, value in attrs.items() if value}


def _standard_unit(text: str) -> str | None:
    """As FITS spells it: "um" for "micron", and "Angstrom" for "ANGSTROMS"."""
    units = import_extra("astropy.units", "fits")
    for spelling in (text, text.lower(), text.lower().removesuffix("s")):
        with suppress(ValueError):
            return str(units.Unit(spelling).to_string("fits")) or None
    return None
