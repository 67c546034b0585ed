"""`serve` loads models, and answers with them over HTTP until it is told to stop."""

import gc
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from seqwright.commands import terminal
from seqwright.commands.model_and_data_arguments import load_model
from seqwright.findings import listed, require_extra
from seqwright.inference.model import Precision
from seqwright.serving.limits import Limits

_PACKAGES = ("fastapi", "httptools", "prometheus_client", "python_multipart", "uvicorn", "websockets")


def serve(
    arguments: Sequence[str],
    host: str,
    port: int,
    limits: Limits,
    overrides: Sequence[str],
    *,
    no_key: bool,
    trust_code: bool,
    device: str,
    precision: Precision,
) -> int:
    require_extra("serve", "`seqwright serve`", *_PACKAGES)
    from seqwright.serving.guard import KEY_VARIABLE, Access
    from seqwright.serving.server import Server, bind

    paths = dict(map(_named, arguments))
    if len(paths) < len(arguments):
        raise terminal.UsageError("two models have the same name; give them as NAME=MODEL")
    access = Access(os.environ.get(KEY_VARIABLE, "").strip() or None, no_key)
    if access.key and no_key:
        raise terminal.UsageError(f"`{KEY_VARIABLE}` is set; unset it, or leave out `--no-key`")
    with bind(host, port, access) as listener:
        models = {name: load_model(path, overrides, trust_code, (), device, precision) for name, path in paths.items()}
        server = Server(models, access, limits)
        gc.freeze()  # or else each full collection goes through all of torch, while a request waits
        earlier = {each: signal.signal(each, server.handle_exit) for each in (signal.SIGINT, signal.SIGTERM)}
        listener.listen()
        address = f"[{host}]" if ":" in host else host
        terminal.say(f"serving {listed(paths)} at http://{address}:{listener.getsockname()[1]}")
        try:
            server.run([listener])
        finally:
            for each, handler in earlier.items():
                signal.signal(each, handler)
    return 0


def _named(argument: str) -> tuple[str, Path]:
    """Return a model's name and its path. By default the name is that of its file, or of its run."""
    name, _, typed = argument.partition("=")
    if name and typed and not Path(argument).exists():
        return name, Path(typed)
    path = Path(os.path.abspath(argument))  # noqa: PTH100 (a link keeps its own name)
    stem = path.name.removesuffix(".safetensors").partition("@")[0].removeprefix("hf:")
    return (path.parent.name or stem) if path.name == "model.safetensors" else stem, Path(argument)
