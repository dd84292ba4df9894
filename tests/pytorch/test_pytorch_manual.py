import re
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[2] / "docs/pytorch.md").read_text("utf-8")


def test_the_manuals_examples_run_and_print_what_it_shows(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, _, exporting, cascade = re.findall(r"(?s)```python\n(.*?)```", PAGE)
    exec(first, names := {})
    assert f"```text\n{capsys.readouterr().out}```" in PAGE
    expected = names["probabilities"].detach()
    exec(cascade, names)
    pytest.importorskip("onnxscript")
    exec(exporting, names)
    np.testing.assert_allclose(names["probabilities"], expected, atol=1e-4)
