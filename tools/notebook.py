"""Runs the lesson's notebook and stores its outputs in it: `python tools/notebook.py`. It needs no Jupyter."""

import ast
import base64
import contextlib
import io
import json
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import polars as pl
from matplotlib.figure import Figure
from PIL import Image

NOTEBOOK = Path(__file__).resolve().parents[1] / "docs" / "model-free-prediction.ipynb"


def run(names: dict[str, Any]) -> dict[str, Any]:
    """The notebook with fresh outputs, except in cells tagged "unstored". Its variables are left in `names`."""
    notebook = json.loads(NOTEBOOK.read_text("utf-8"))
    code_cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), pl.Config():
        for number, cell in enumerate(code_cells, start=1):
            outputs = _outputs(cell, names)
            cell["execution_count"] = number
            cell["outputs"] = [] if "unstored" in cell["metadata"].get("tags", []) else outputs
    return notebook


def _outputs(cell: dict[str, Any], names: dict[str, Any]) -> list[dict[str, Any]]:
    """What Jupyter shows: printed text, the last expression unless a semicolon ends it, and pyplot's figures."""
    source = "".join(line for line in cell["source"] if not line.startswith("%"))
    code = ast.parse(source)
    last = code.body.pop() if isinstance(code.body[-1], ast.Expr) and not source.endswith(";") else None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, cell["id"], "exec"), names)
        result = eval(compile(ast.Expression(last.value), cell["id"], "eval"), names) if last else None
    shown = [each for each in (result, *map(plt.figure, plt.get_fignums())) if each is not None]
    outputs = [{"data": _formats(each), "metadata": {}, "output_type": "display_data"} for each in shown]
    plt.close("all")
    if text := printed.getvalue():
        outputs.insert(0, {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)})
    return outputs


def _formats(shown: Any) -> dict[str, Any]:
    if isinstance(shown, Figure):
        return {"image/png": _small_png(shown), "text/plain": ["<Figure>"]}
    texts = {"text/html": shown._repr_html_()} if hasattr(shown, "_repr_html_") else {}
    texts["text/plain"] = repr(shown)
    return {kind: text.splitlines(keepends=True) for kind, text in texts.items()}


def _small_png(figure: Figure) -> str:
    """A palette takes a third of the room of full colour."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=90)
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(small, "png", optimize=True)
    return base64.b64encode(small.getvalue()).decode()


if __name__ == "__main__":
    NOTEBOOK.write_text(json.dumps(run({}), indent=1, ensure_ascii=False) + "\n", "utf-8")
