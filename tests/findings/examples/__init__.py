"""This package lists every example by the name of its snapshot."""

from tests.findings.examples import base_models, files, runs, settings, shapes, tables, texts

EXAMPLES = {
    f"{example.code}.{name.replace(' ', '-')}": example
    for group in (base_models, files, settings, shapes, tables, texts, runs)
    for name, example in group.EXAMPLES.items()
}
