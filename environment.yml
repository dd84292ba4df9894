# Mirrors pyproject.toml; a test keeps the two alike. With this environment active, ./run_all.sh uses it.
name: ensemblelab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pip
  - hatchling>=1.27
  - editables
  - charset-normalizer>=3.3
  - ipykernel>=6.29
  - jinja2>=3.1
  - matplotlib-base>=3.9
  - nbformat>=5.10
  - numpy>=2.2
  - pandas>=2.2
  - papermill>=2.6
  - pyarrow>=17
  - safetensors>=0.4
  - scikit-learn>=1.6
  - scipy>=1.15
  - tabulate>=0.9
  - threadpoolctl>=3.5
  - tqdm>=4.66
  # train
  - filelock>=3.15
  - pytorch>=2.11
  - submitit>=1.5
  - torchvision>=0.26
  # test
  - mypy>=1.15
  - nbval>=0.11
  - pytest>=8
  - pyyaml>=6
  - ruff>=0.12
