"""Each demo is generated data with a commented config: something to watch at first, and a template afterwards."""

from pathlib import Path

import numpy as np

from seqwright.demo import series, speech, translation
from seqwright.files import write_atomically, writing
from seqwright.findings import Code, Location, refusal

_DEMOS = {"series": series, "speech": speech, "translation": translation}


def write_demo(kind: str, folder: Path) -> tuple[Path, Path]:
    """Write the files, and return the config and a file to predict for. A file that the user changed stays."""
    demo, config = _DEMOS[kind], f"{kind}.yaml"
    files: dict[str, bytes] = {config: demo.CONFIG.encode(), **demo.generate(np.random.default_rng(0))}
    with writing(folder):
        missing = {name: content for name, content in files.items() if not (folder / name).exists()}
        for name in files.keys() - missing.keys():
            if (folder / name).read_bytes() != files[name]:
                help = f"name a new folder: `seqwright demo {kind} FOLDER`"
                raise refusal(Code.RUN_EXISTS, "the demo would overwrite this file", Location.of(folder / name), help)
        for name, content in missing.items():
            write_atomically(folder / name, content, durable=False)
    return folder / config, folder / demo.NEW_DATA
