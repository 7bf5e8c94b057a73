"""Opens an ONNX model in onnxruntime."""

import onnxruntime

from trainer.errors import TrainerError


def open_session(model: bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Idle threads would spin on cores that the games need, and a plan per batch size would pile up.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base class
        raise TrainerError(f"onnxruntime cannot load the model: {error}") from None
