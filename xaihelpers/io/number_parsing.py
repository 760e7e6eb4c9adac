"""Parsing of formatted numbers: ``1,100``, ``13.5%``, ``$5,000``, ``1.234,56``, ``(300)``."""

from collections.abc import Collection
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xaihelpers.errors import InputError
from xaihelpers.io.notes import quote_values
from xaihelpers.io.units import is_same_unit, normalize_unit

MISSING_MARKERS = frozenset(
    {"", "?", "na", "n/a", "n.a", "n.a.", "<na>", "nan", "nat", "null", "(null)", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
SAS_STATA_MISSING_CODES = {".", "._"} | {f".{letter}" for letter in ascii_lowercase}
# The additional markers apply only to numbers, because they can be valid categories.
# A dash is not a marker, because it denotes 0 in accounting.
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | SAS_STATA_MISSING_CODES | {"none", "missing"}

CURRENCY_CODE_PATTERN = (
    "usd|eur|gbp|chf|cad|aud|nzd|jpy|cny|inr|zar|brl|mxn|sek|nok|dkk|pln|czk|kes|ngn|idr|twd"
)
CURRENCY_PATTERN = rf"(?:[a-z]{{0,2}}\p{{Sc}}|{CURRENCY_CODE_PATTERN}|(?:rs|rp|kr)\.?)"
NUMBER_PATTERN = (
    rf"^(?P<outer_prefix>[-+(]?) ?(?P<currency>{CURRENCY_PATTERN}?) ?(?P<inner_prefix>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>(?:e[-+]?\d+)?)(?P<inner_suffix>[-)]?)"
    r"(?P<unit>(?: ?%| ?\p{Sc}| \pL+\.?|(?:yr|year|mo|month|day)s?)?)(?P<outer_suffix>[-)]?)$"
)
SIGN_GROUPS = ("outer_prefix", "inner_prefix", "inner_suffix", "outer_suffix")
# G is a placeholder for the thousands separator. The last alternative is Indian digit grouping.
INTEGER_PART_TEMPLATE = r"(?:\d*|[1-9]\d{0,2}(?:G\d{3})+|[1-9]\d?(?:G\d\d)+G\d{3})"
DIGITS_PATTERN_BY_DECIMAL = {
    ".": "^" + INTEGER_PART_TEMPLATE.replace("G", "[,' ]") + r"(?:\.\d*)?$",
    ",": "^" + INTEGER_PART_TEMPLATE.replace("G", "[.' ]") + r"(?:,\d+)?$",
}
ASCII_REPLACEMENTS = {"−": "-", "–": "-", "’": "'"}
DECIMAL_OPTION_HINT = "Set the decimal separator with the study's 'decimal' key or --decimal"


class ParsedNumbers(NamedTuple):
    """The result of :func:`parse_number_strings`. Each array has one element per string."""

    values: np.ndarray
    missing: np.ndarray
    """Mask of the missing-value markers."""
    unparseable: np.ndarray
    """Mask of the strings that are neither numbers nor markers."""
    formatted: np.ndarray
    """Mask of the strings that needed more than a cast to float."""
    unit: str = ""
    unit_error: str = ""
    """An error message if the units are inconsistent."""


def normalize_strings(strings: pa.Array) -> pa.Array:
    """Return ``strings`` NFKC-normalized, stripped, in lowercase and with ASCII punctuation."""
    if not pc.all(pc.string_is_ascii(strings)).as_py():
        strings = pc.utf8_normalize(strings, "NFKC")
        for character, replacement in ASCII_REPLACEMENTS.items():
            strings = pc.replace_substring(strings, character, replacement)
    stripped = pc.utf8_trim_whitespace(pc.utf8_trim(strings, " \0"))
    return pc.utf8_lower(stripped)


def cast_plain_numbers(strings: pa.Array, decimal: str | None) -> np.ndarray | None:
    """Cast ``strings`` to floats, with ``decimal`` as the decimal separator.

    Return ``None`` if any string is not a float literal and requires :func:`parse_number_strings`.
    """
    if decimal == ",":
        if pc.any(pc.match_substring(strings, ".")).as_py():
            return None
        strings = pc.replace_substring(strings, ",", ".")
    try:
        # A failing cast of the whole column is slow, so a prefix is tried first.
        strings[:200].cast(pa.float64())
        return strings.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def detect_decimal_separators(strings: pa.Array) -> tuple[set[str], str | None]:
    """Return the unambiguous decimal separators in ``strings``, and one ambiguous string.

    The second element is ``None`` if no string is ambiguous.
    """
    groups = pc.extract_regex(strings, NUMBER_PATTERN).drop_null()
    digits = groups.field("digits")
    allows_point = _match_pattern(digits, DIGITS_PATTERN_BY_DECIMAL["."])
    allows_comma = _match_pattern(digits, DIGITS_PATTERN_BY_DECIMAL[","])
    # Currency amounts do not have three decimals, so the comma in $5,000 is a thousands separator.
    is_price_with_comma = _match_pattern(groups.field("currency"), ".")
    is_price_with_comma = is_price_with_comma & _match_pattern(digits, ",")

    separators = set()
    if (allows_point & (~allows_comma | is_price_with_comma)).any():
        separators.add(".")
    if (allows_comma & ~allows_point).any():
        separators.add(",")
    is_ambiguous = allows_point & allows_comma & _match_pattern(digits, "[.,]")
    return separators, pc.min(digits.filter(is_ambiguous)).as_py()


def parse_number_strings(
    strings: pa.Array, decimal: str | None, missing: Collection[str] = ()
) -> ParsedNumbers:
    """Parse ``strings`` as numbers.

    If all non-missing strings are ``true`` or ``false``, they are parsed as 1 and 0.

    :param decimal: The decimal separator, or ``None`` to infer it from ``strings``.
    :param missing: Missing-value markers in addition to the built-in ones.
    """
    strings = normalize_strings(strings)
    built_in_markers = pa.array(NUMERIC_MISSING_MARKERS, strings.type)
    extra_markers = normalize_strings(pa.array(missing, strings.type))
    is_missing = np.asarray(pc.is_in(strings, pa.concat_arrays([built_in_markers, extra_markers])))
    strings = pc.if_else(is_missing, None, strings)
    all_false = np.zeros(len(strings), bool)

    values = cast_plain_numbers(strings, decimal)
    if values is not None:
        return ParsedNumbers(values, is_missing, unparseable=all_false, formatted=all_false)
    is_boolean = np.asarray(pc.is_in(strings, pa.array(["true", "false"])))
    if (is_boolean | is_missing).all():
        values = np.where(is_boolean, _match_pattern(strings, "true"), np.nan)
        return ParsedNumbers(values, is_missing, unparseable=all_false, formatted=is_boolean)
    return _parse_formatted_numbers(strings, decimal or _infer_decimal(strings), is_missing)


def _parse_formatted_numbers(
    strings: pa.Array, decimal: str, is_missing: np.ndarray
) -> ParsedNumbers:
    """Parse normalized ``strings`` with signs, thousands separators, currencies and units."""
    matches = pc.extract_regex(strings, NUMBER_PATTERN)
    groups = {field.name: pc.struct_field(matches, field.name) for field in matches.type}
    signs = pc.binary_join_element_wise(*(groups[name] for name in SIGN_GROUPS), "")
    has_valid_digits = _match_pattern(groups["digits"], DIGITS_PATTERN_BY_DECIMAL[decimal])
    is_valid = has_valid_digits & _match_pattern(signs, r"^(?:[-+]?|\(\))$")

    digits = pc.replace_substring_regex(groups["digits"], rf"[^\d{decimal}]", "")
    mantissas = pc.replace_substring(digits, ",", ".")
    literals = pc.binary_join_element_wise(mantissas, groups["exponent"], "")
    magnitudes = pc.if_else(is_valid, literals, None).cast(pa.float64())
    values = magnitudes.to_numpy(zero_copy_only=False)
    values = np.where(_match_pattern(signs, "[-(]"), -values, values)
    is_infinite = _match_pattern(strings, r"^[-+]?inf(?:inity)?$")
    values[is_infinite] = strings.filter(is_infinite).cast(pa.float64())

    needs_unit = is_valid & (values != 0)
    unit, unit_error = _find_common_unit(
        groups["currency"].filter(needs_unit), groups["unit"].filter(needs_unit)
    )
    return ParsedNumbers(
        values=values,
        missing=is_missing,
        unparseable=~(is_valid | is_missing | is_infinite),
        formatted=is_valid & _match_pattern(strings, rf"[^-\de{decimal}]|-$"),
        unit=unit,
        unit_error=unit_error,
    )


def _infer_decimal(strings: pa.Array) -> str:
    """Return the decimal separator of ``strings``. The default is a point."""
    separators, ambiguous_string = detect_decimal_separators(strings)
    if len(separators) > 1:
        raise InputError(
            "contains both decimal points and decimal commas, expected one decimal separator "
            f"('.' or ',') for all values. {DECIMAL_OPTION_HINT}"
        )
    if separators:
        return separators.pop()
    if ambiguous_string and "," in ambiguous_string:
        raise InputError(describe_ambiguous_number(ambiguous_string))
    return "."


def describe_ambiguous_number(text: str) -> str:
    """Return the error message for ``text``, such as ``1,100``, whose separator is ambiguous.

    The caller prepends the column name.
    """
    leading_digits = text[:-4]
    trailing_digits = text[-3:]
    return (
        f"contains '{text}', which could be {leading_digits}{trailing_digits} or "
        f"{leading_digits}.{trailing_digits}. {DECIMAL_OPTION_HINT}"
    )


def describe_partial_unit(unit: str) -> str:
    """Return the error message for a column in which only some values have ``unit``."""
    return f"has values with '{unit}' and values without. Use one format for all values"


def is_currency(unit: str) -> bool:
    return bool(_match_pattern(pa.array([normalize_unit(unit)]), f"^{CURRENCY_PATTERN}$")[0])


def _find_common_unit(prefixes: pa.Array, suffixes: pa.Array) -> tuple[str, str]:
    """Return the unit in ``prefixes`` and ``suffixes``, and an error message or ``""``.

    It is an error if several units occur, or if only some values have a unit that is not a
    currency.
    """
    affixes = pc.unique(suffixes).to_pylist() + pc.unique(prefixes).to_pylist()
    unit_strings = {affix.strip() for affix in affixes} - {""}
    units: list[str] = []
    for candidate in sorted(unit_strings, key=lambda text: (-len(text), text)):
        if not any(is_same_unit(candidate, unit) for unit in units):
            units.append(candidate)
    if not units:
        return "", ""

    unit = units[0]
    if len(units) > 3:
        # More than 3 suffixes indicate free text such as addresses, so they are not printed.
        return unit, f"mixes {len(units):,} units. Convert the values to one unit"
    if len(units) > 1:
        return unit, f"mixes the units {quote_values(units)}. Convert the values to one unit"
    if not is_currency(unit) and not _match_pattern(suffixes, ".").all():
        return unit, describe_partial_unit(unit)
    return unit, ""


def _match_pattern(strings: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the strings that contain a match of ``pattern``. Nulls do not match."""
    return np.asarray(pc.match_substring_regex(strings, pattern).fill_null(False))
