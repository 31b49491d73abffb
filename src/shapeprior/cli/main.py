"""The application and its commands. A command imports what it needs only when it runs."""

import faulthandler
import importlib
import os
import pkgutil
import signal
import sys
from typing import Annotated

import typer

from shapeprior import __version__
from shapeprior.cli import commands
from shapeprior.cli.console import complain, show_notices
from shapeprior.grid.errors import InputError
from shapeprior.grid.garbage import collect_seldom

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name in (module.name for module in pkgutil.iter_modules(commands.__path__)):
    app.command()(getattr(importlib.import_module(f"{commands.__name__}.{name}"), name))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"shapeprior {__version__}")
        raise typer.Exit


@app.callback()
def shapeprior(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Learn an object's shapes from a few outlined examples, then outline it in new images.

    Exit status: 0 done, 1 some cases failed, 2 nothing could start, 130 interrupted.

    \b
    Example:
      shapeprior learn --masks train/masks --images train/images -o organ.model
      shapeprior segment organ.model scans -o results
    """


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, or `arguments`, and exit with its status."""
    if arguments is None:
        faulthandler.enable()  # a crash in compiled code says where it happened
        collect_seldom()
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # spare threads would only spin
        if any(argument.endswith((".nii", ".nii.gz")) for argument in sys.argv):
            _import_nibabel_alone()
        show_notices()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
    try:
        app(arguments, prog_name="shapeprior")
    except BaseException as error:
        # Compiled code and imports can turn an interrupt into another error.
        if arguments is None and signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
            raise SystemExit(130) from None
        if not isinstance(error, InputError | OSError | MemoryError):
            raise
        complain(str(error) or "There is not enough memory. Lower --jobs.")
        raise SystemExit(2) from None


def _import_nibabel_alone() -> None:
    """Keep nibabel from loading pydicom and its codecs, which take longer than a small scan."""
    sys.modules["pydicom"] = None  # type: ignore[assignment]
    importlib.import_module("nibabel")
    del sys.modules["pydicom"]


def _interrupt(number: int, frame: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.write(2, b"\nStopping after the work in hand. Press Ctrl-C again to stop at once.\n")
    raise KeyboardInterrupt
