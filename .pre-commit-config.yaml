repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy, import rules and manifest
        entry: python run.py lint
        language: system
        pass_filenames: false
        types_or: [python, toml, yaml]
