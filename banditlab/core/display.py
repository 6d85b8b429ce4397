"""A result in a notebook."""

from collections.abc import Iterable
from html import escape

import pandas as pd


def as_html(table: pd.DataFrame, title: str = "", warnings: Iterable[str] = ()) -> str:
    heading = f"<p><b>{escape(title)}</b></p>" if title else ""
    cautions = "".join(f"<p>&#9888; {escape(text)}</p>" for text in warnings)
    return heading + cautions + table.to_html(max_rows=40, na_rep="n/a", notebook=True)
