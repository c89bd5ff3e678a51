"""A figure as an element of a page."""

import io
import re
import warnings

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure


def inline(figure: Figure, name: str) -> Markup:
    """SVG whose labels are text, which Matplotlib escapes. `name` keeps its ids apart from other pictures'."""
    drawing = io.StringIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": name, "svg.image_inline": True}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the letters, in its own fonts.
        figure.savefig(drawing, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    element = "<svg" + drawing.getvalue().partition("<svg")[2]
    return Markup(re.sub(r">\s*\n\s*<", "><", re.sub(r'<g id="[^"]*"', "<g", element)))
