site_name: seqwright
site_description: Train, evaluate and serve models for speech, text and time series.
use_directory_urls: false  # so that the built site also opens from the disk
hooks: [docs/site_files.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, recipes/README.md, examples/README.md]

theme: {name: mkdocs, color_mode: auto}
markdown_extensions: [{toc: {permalink: "#"}}]

# With `--strict`, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - docs/guides/overview.md
  - Tutorials:
      - docs/tutorials/transcribe.md
      - docs/tutorials/translate.md
      - docs/tutorials/forecast.md
      - docs/tutorials/classify-sensors.md
      - docs/tutorials/tag-text.md
      - docs/tutorials/serve.md
  - Kinds of model:
      - docs/guides/speech.md
      - docs/guides/pseudo-labelling.md
      - docs/guides/translation.md
      - docs/guides/text.md
      - docs/guides/series.md
      - docs/guides/forecasts.md
      - docs/guides/base-models.md
      - docs/guides/own-network.md
  - Training:
      - docs/guides/check.md
      - docs/guides/training.md
      - docs/guides/hardware.md
      - docs/guides/report.md
      - docs/guides/scoring.md
  - Deploying:
      - docs/guides/serving.md
      - docs/guides/streams.md
      - docs/guides/export.md
      - docs/guides/android.md
      - examples/README.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/config.md
      - docs/reference/layers.md
      - docs/reference/networks.md
      - docs/reference/findings.md
      - docs/reference/data.md
      - docs/reference/metrics.md
      - docs/reference/results.md
      - docs/reference/runs.md
      - docs/reference/python.md
      - docs/reference/http.md
      - docs/reference/onnx.md
      - docs/reference/kernels.md
      - docs/reference/limits.md
      - docs/reference/measurements.md
  - Migrating:
      - docs/migrating/wav2letter.md
      - docs/migrating/arch.md
      - docs/migrating/opennmt.md
      - docs/migrating/dl4j.md
  - The project:
      - docs/comparison.md
      - recipes/README.md
      - docs/performance.md
      - docs/architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
