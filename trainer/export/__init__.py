"""ONNX: the graph that plays during training, the file for Unity, and the check of Unity's contract."""
