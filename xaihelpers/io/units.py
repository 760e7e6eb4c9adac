"""Units of numeric columns, and conversion between them."""

import re

import numpy as np

from xaihelpers.errors import InputError

PERCENT = "%"  # 13.5% is stored as 13.5
FRACTION = "fraction"  # 13.5% is stored as 0.135
NUMBER = "number"
UNIT_ALIASES = {
    "yr": "year",
    "y": "year",
    "mo": "month",
    "mth": "month",
    "d": "day",
    "euro": "eur",
    "us$": "usd",
    "percent": PERCENT,
    "pct": PERCENT,
}
CURRENCY_CODES_BY_SYMBOL = {
    "$": {"usd", "cad", "aud", "nzd", "mxn", "twd"},
    "€": {"eur"},
    "£": {"gbp"},
    "¥": {"jpy", "cny"},
    "₹": {"inr", "rs"},
    "rs": {"inr"},
    "r$": {"brl"},
    "rp": {"idr"},
    "kr": {"sek", "nok", "dkk"},
}


class Percentage(float):
    """The value of a workbook cell with a percentage format: 0.135 is displayed as 13.5%."""


def normalize_unit(unit: str) -> str:
    """Return the canonical name of ``unit``: ``Years`` and ``yrs.`` both become ``year``."""
    text = unit.strip().casefold().removesuffix(".")
    singular = re.sub(r"(?<=\w\w)s$", "", text)
    return UNIT_ALIASES.get(singular, singular)


def is_same_unit(first: str, second: str) -> bool:
    """Return whether ``first`` and ``second`` are the same unit after normalization.

    A currency symbol matches each of its codes in ``CURRENCY_CODES_BY_SYMBOL``.
    """
    first_key = normalize_unit(first)
    second_key = normalize_unit(second)
    return (
        first_key == second_key
        or first_key in CURRENCY_CODES_BY_SYMBOL.get(second_key, ())
        or second_key in CURRENCY_CODES_BY_SYMBOL.get(first_key, ())
    )


def infer_implicit_unit(values: np.ndarray) -> str:
    """Return ``FRACTION`` if most non-zero ``values`` are in (-1, 1), and otherwise ``NUMBER``."""
    magnitudes = np.abs(values)
    fraction_count = np.count_nonzero(magnitudes < 1) - np.count_nonzero(magnitudes == 0)
    return FRACTION if fraction_count > np.count_nonzero(magnitudes >= 1) else NUMBER


def remove_scaling_error(values: np.ndarray | float, unit: str | None) -> np.ndarray:
    """Remove from ``values`` the floating-point error caused by scaling by 100.

    That error could assign a value to the adjacent bin. ``values`` is unchanged unless ``unit`` is
    ``PERCENT`` or ``FRACTION``.
    """
    values = np.asarray(values)
    if unit not in (PERCENT, FRACTION):
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = np.rint(values * 1e8) / 1e8
        is_rounding_error = np.abs(rounded - values) <= 5e-16 * np.abs(values)
        return np.where(is_rounding_error, rounded, values)


def convert_unit(
    values: np.ndarray, source_unit: str, target_unit: str, is_currency: bool = False
) -> np.ndarray:
    """Convert ``values`` from ``source_unit`` to ``target_unit``.

    Only percentages and fractions are rescaled. Other mismatched units raise ``InputError``.

    :param is_currency: Whether ``source_unit`` is a currency, which a unitless target accepts.
    """
    source_key = normalize_unit(source_unit)
    target_key = normalize_unit(target_unit)
    is_target_unitless = target_key in (NUMBER, FRACTION)
    if is_same_unit(source_unit, target_unit) or (is_currency and is_target_unitless):
        return values
    if {source_key, target_key} <= {PERCENT, FRACTION, NUMBER}:
        if source_key == FRACTION:
            values = values * 100
        elif target_key == FRACTION:
            values = values / 100
        return remove_scaling_error(values, PERCENT)

    displayed_unit = PERCENT if source_key == FRACTION else source_unit
    if is_target_unitless:
        raise InputError(
            f"has the unit '{displayed_unit}', but the study's column has no unit. If it is "
            f"in '{displayed_unit}', set the feature's 'unit' key; otherwise convert the column"
        )
    raise InputError(
        f"has the unit '{displayed_unit}', expected '{target_unit}' as in the study. "
        "Convert the column"
    )
