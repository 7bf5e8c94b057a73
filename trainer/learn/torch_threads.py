"""torch's settings that each thread has its own copy of."""

import torch


def set_up_thread(torch_threads: int) -> None:
    torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line.
    torch.set_num_threads(torch_threads)
    torch.set_flush_denormal(True)  # Adam's moments decay into denormals, which are many times slower.
