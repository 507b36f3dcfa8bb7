import nbclient
import nbformat
from support import ROOT


def test_the_notebook_runs_and_shows_its_report():
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(
        "data:image/gif" in output.get("data", {}).get("text/html", "") for output in outputs
    )
    assert any("100%" in output.get("text", "") for output in outputs)
