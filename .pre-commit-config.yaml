repos:
  - repo: https://github.com/astral-sh/ruff-pre-commit
    rev: v0.17.8 # as in requirements.lock
    hooks:
      - id: ruff-check
        args: [--fix]
      - id: ruff-format
