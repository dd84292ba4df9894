"""stored/ has ensembles that earlier releases fitted, and their predictions.

Versions 1 to 4 are from the commits 7782281, c83104e, 12a1375 and 428671e.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

from ensemblelab import Ensemble, InputError

STORED = sorted(Path(__file__).with_name("stored").glob("*/version-*.json"))


@pytest.mark.filterwarnings("ignore:Not members")
@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_ensemble_predicts_as_it_did_and_again_when_saved_anew(path, tmp_path):
    expected = pd.read_csv(path.with_suffix(".csv"))
    Ensemble.load(path).save(tmp_path / "e.json")
    assert json.loads((tmp_path / "e.json").read_text())["version"] == 5
    for file in path, tmp_path / "e.json":
        pd.testing.assert_frame_equal(Ensemble.load(file).predict(path.with_name("new")), expected, check_dtype=False)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"members": [{"name": "a", "kind": "logits", "colour": "red"}]}, "colour"),
        ({"ranges": [{"lowest": 0}]}, "ranges.0"),
        ({"positive": "fox"}, "positive"),
        ({"tables": {"groups": "patients.csv"}}, "tables.groups"),
        ({"members": [{"name": "a", "kind": "labels", "hit_rate": 1.5}]}, "hit_rate"),
        ({"members": [{"name": "a", "kind": "logits", "order": ["fox"]}]}, "order"),
    ],
)
def test_an_impossible_reading_is_refused_by_its_field(change, field, tmp_path):
    Ensemble.fit({"a": [0.2, 0.7, 0.6]}, [0, 1, 0], "vote").save(file := tmp_path / "e.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=field):
        Ensemble.load(file)
