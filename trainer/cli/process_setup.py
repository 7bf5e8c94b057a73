"""Settings of the whole process, which the command may change but a library must not."""

import atexit
import gc


def tune_process() -> None:
    # Imports make a million objects that never die. Collecting among them would slow the start, and later stall games.
    gc.set_threshold(50_000)
    # After glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it would hand each
    # minibatch's activations back to the system, and fault their pages in again.
    bytes(31 << 20)
    atexit.register(gc.freeze)
