"""Combine models' scores, and reproduce Ju, Bibaut and van der Laan's study of CNN ensembles."""

import lazy_loader

__version__ = "0.5.0"

# The names are in __init__.pyi. Each loads on first use, so that training needs neither scikit-learn nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
