"""Keep a spreadsheet from running a CSV cell as a formula, by an apostrophe that reading takes off again."""

import pyarrow as pa
import pyarrow.compute as pc

from nextlike.sources.formats.spelling import as_text

# A cell that already looks guarded is guarded again, so that reading removes only what writing added.
_FORMULA = r"'*\s*(?:=|[-+@][^(|!]*[(|!])"


def guard_formulas(cells: pa.Array) -> tuple[pa.Array, int]:
    """Put an apostrophe before each cell that a spreadsheet would run. Return the cells and how many changed."""
    is_formula = pc.match_substring_regex(cells, f"^{_FORMULA}")
    if not is_formula.true_count:
        return cells, 0
    guarded = pc.binary_replace_slice(cells, start=0, stop=0, replacement="'")
    return pc.if_else(is_formula, guarded, cells), is_formula.true_count


def unguard_formulas(cells: pa.Array) -> tuple[pa.Array, int]:
    """Undo `guard_formulas`, so that our own output gives the same ids back. Return the cells and how many changed."""
    if not pc.starts_with(cells, "'").true_count:
        return cells, 0
    guarded = f"^'({_FORMULA})"
    count = pc.match_substring_regex(cells, guarded).true_count
    return as_text(pc.replace_substring_regex(cells, guarded, r"\1")), count
