import logging
import runpy
import subprocess
import sys

import numpy as np
import pytest
from numba.core import event

import shapeprior as sp
from shapeprior.cli.console import show_notices
from shapeprior.grid import jit


def test_segmenting_loads_no_library_that_it_does_not_use():
    modules = "shapeprior.cohort.segmenting, shapeprior.appearance.inference"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    slow = {"torch", "sklearn", "matplotlib", "scipy.spatial", "scipy.sparse", "scipy.fft"}
    assert not slow & set(loaded)


def test_a_nifti_file_is_read_without_pydicom_which_stays_importable(tmp_path):
    mask = tmp_path / "mask.nii.gz"
    sp.write_image(mask, sp.Image(np.pad(np.ones((2, 2, 2), np.uint8), 2)))
    code = (
        "import atexit, sys; from shapeprior.cli.main import main;"
        "atexit.register(lambda: print('pydicom' in sys.modules, __import__('pydicom').__name__));"
        "main()"
    )
    line = [sys.executable, "-c", code, "evaluate", mask, mask]
    assert subprocess.check_output(line, text=True).split()[-2:] == ["False", "pydicom"]


def test_training_leaves_no_message_at_exit(tiny_study, tmp_path):
    line = [sys.executable, "-c", "from shapeprior.cli.main import main; main()", "learn"]
    line += ["--masks=train/masks", "--images=train/images", "--steps=1", "-o", tmp_path / "model"]
    assert subprocess.run(line, cwd=tiny_study, capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize("terminal", [True, False])
def test_compiling_is_announced_once_and_only_on_a_terminal(
    terminal, tmp_path, capsys, monkeypatch
):
    logger = logging.getLogger("shapeprior")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(jit._Announcer, "has_spoken", True)  # silences the process's own
    source = tmp_path / "kernels.py"
    source.write_text("def double(x):\n    return 2 * x\n")
    function = runpy.run_path(str(source), run_name="shapeprior.grid")["double"]

    def said_by_a_new_process():
        announcer = jit._Announcer()
        announcer.has_spoken = False
        with event.install_listener("numba:compile", announcer):
            double = jit.kernel(function)
            assert (double(1), double(1.5)) == (2, 3)
        return capsys.readouterr().err

    show_notices()
    first, second = said_by_a_new_process(), said_by_a_new_process()
    logger.setLevel(logging.NOTSET)
    assert (first.count("Compiling"), second) == (terminal, "")
