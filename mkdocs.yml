site_name: nextlike
strict: true
validation:
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # as GitHub spells anchors
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            force_inspection: true # the options' part of each docstring is made from their declarations
            extensions: [docs/tidy_docstrings.py]
            docstring_options: {warnings: false}
            filters: ["!^_"]
            separate_signature: true
            show_source: false
            show_root_toc_entry: false
exclude_docs: "*.py"
not_in_nav: versus/*
nav:
  - index.md
  - By job: [shop.md, media.md, research.md, guide.md]
  - Reference: [reference.md, rules.md, api.md, files.md, databases.md, logs.md, layouts.md, features.md, format.md]
  - Models: [models.md, own-models.md, comparing.md]
  - In production: [backtest.md, updating.md, serving.md, live.md, console.md, export.md, scale.md]
  - Measurements: [accuracy.md, benchmarks.md, papers.md]
  - architecture.md
