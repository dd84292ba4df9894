"""What the notebooks use of the lower floors. A lazy package can offer only names that are in its own files."""

from ensemblelab.core import intervals
from ensemblelab.core.files import write_csv
from ensemblelab.core.intervals import Interval
from ensemblelab.core.library import MissingScores
from ensemblelab.core.resampling import samme
from ensemblelab.core.temperature import fit_temperature
from ensemblelab.display import plots
from ensemblelab.display.prose import Text, fixed, joined, literal, say, show

__all__ = [
    "Interval",
    "MissingScores",
    "Text",
    "fit_temperature",
    "fixed",
    "intervals",
    "joined",
    "literal",
    "plots",
    "samme",
    "say",
    "show",
    "write_csv",
]
