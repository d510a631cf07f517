site_name: selpred
site_description: Find out whether a model knows when it is wrong.
site_dir: build/site
use_directory_urls: false
exclude_docs: "*.py*"
hooks: [docs/hooks.py]
extra_css: [site.css]

theme:
  name: material
  # The theme's fonts would come from another host.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra: {generator: false}

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.superfences
  - toc: {permalink: true}

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - tutorial.md
  - Guides:
      - guides/classifier.md
      - guides/harness-and-api.md
      - guides/choose.md
      - guides/gate.md
      - guides/nightly.md
      - guides/judge.md
      - guides/cascade.md
      - guides/forecasts.md
      - guides/sql.md
  - Reference:
      - concepts.md
      - reference/cli.md
      - reference/python.md
      - reference/sql.md
      - reference/metrics.md
      - reference/warnings.md
      - formats.md
      - harness-logs.md
      - raw-signals.md
      - store.md
      - report.md
      - phq8.md
  - Methods:
      - methods/metrics.md
      - methods/intervals.md
      - methods/comparisons.md
      - methods/ranks-and-history.md
      - methods/thresholds.md
      - methods/calibrators.md
      - methods/gaps.md
      - methods/drift.md
      - methods/judges.md
      - methods/forecasts.md
      - methods/kernel.md
      - methods/levels.md
  - Project:
      - performance.md
      - upgrade.md
      - contributing.md
