"""What a model costs the game that runs it."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from trainer.nets.actor import build_actor
from trainer.spec import StoredPolicy


@torch.no_grad()
def cost_of(policy: StoredPolicy) -> dict[str, int]:
    """Returns the number of `parameters`, and one decision's `multiply_adds` in matrix products and convolutions."""
    actor, spec = build_actor(*policy), policy.spec
    with FlopCounterMode(display=False) as counter:
        actor([torch.ones(1, *sensor.shape) for sensor in spec.sensors], torch.zeros(1, spec.memory_size))
    return {"parameters": sum(p.numel() for p in actor.parameters()), "multiply_adds": counter.get_total_flops() // 2}
