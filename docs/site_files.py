"""This MkDocs hook lays the site out like the repository, so that the same links work in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_PUBLISHED = ("*.md", "docs/*.md", "docs/[!_]*/*.*", "recipes/README.md", "examples/README.md", "examples/docker/*")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Keep the theme's files, and replace those of `docs/` with the published ones under their paths from the root."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(_ROOT).as_posix() for pattern in _PUBLISHED for path in sorted(_ROOT.glob(pattern))]
    return Files([*theme, *(File(path, str(_ROOT), config.site_dir, config.use_directory_urls) for path in paths)])
