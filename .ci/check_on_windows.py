"""What only Windows can get wrong. It runs there, or under Wine."""

import atexit
import ctypes
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import minigrad as mg

BROADCAST = "import ctypes; ctypes.windll.user32.SendMessageW(0xFFFF, 0, 0, 0)"  # It waits for every window.


def compute():
    assert (kept * 2).sum().item() == 600


def or_fail(check):
    """Python ignores an exception in a late thread or an `atexit` handler."""
    try:
        check()
    except BaseException as error:
        print(repr(error), flush=True)
        os._exit(1)


def outlive_the_main_thread():
    threading.main_thread().join()
    compute()


assert hasattr(ctypes, "windll")
kept = mg.ones(300, device="gl")
compute()

subprocess.run([sys.executable, "-c", BROADCAST], check=True, timeout=60, capture_output=True, input=b"")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.safetensors")
    mg.save({"step": 1}, path)
    with path.open("rb"):
        mg.save({"step": 2}, path)
    assert mg.load(path) == {"step": 2}
    assert os.listdir(folder) == [path.name]

threading.Thread(target=or_fail, args=[outlive_the_main_thread]).start()
atexit.register(or_fail, compute)
