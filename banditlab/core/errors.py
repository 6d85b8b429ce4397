"""The one exception that users see, and helpers for its wording."""

from collections.abc import Iterable
from difflib import get_close_matches

# What logs and other tables call the same thing, so that either name leads to the other.
COUNTERPARTS = (
    ("log", "data"),
    ("action", "treatment"),
    ("reward", "outcome"),
    ("context", "covariates"),
    ("user_id", "cluster"),
    ("blank_reward", "blank_outcome"),
    ("reward_model", "outcome_model"),
    ("confounder_odds", "confounder_strength"),
    ("rounds", "rows"),
    ("policies", "target"),
)


class InputError(ValueError):
    """Bad input. The message is one or two lines that name the cause and the mend."""


def counted(count: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and how many more there are."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else the choices."""
    choices = list(dict.fromkeys(known))
    others = [other for pair in COUNTERPARTS if name in pair for other in pair if other in choices]
    if len(parts := [part.strip() for part in name.split(",")]) > 1 and set(parts) & set(choices):
        return f"For several, write [{','.join(parts)}]."
    lowered = {str(choice).lower(): choice for choice in choices}
    if nearest := others or [lowered[c] for c in get_close_matches(name.lower(), lowered, n=1)]:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {listed(choices, most=30)}." if choices else "There are none."
