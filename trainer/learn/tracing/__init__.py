"""Repeats a gradient computation without Python.

On a small network, most of a step's time goes to modules, autograd and the interpreter, whose lock the games need too.
So the operators of one forward and backward pass are recorded, and onnxruntime runs them for later minibatches. That
needs no compiler. The losses are still written once, in torch, and whatever cannot be traced runs there.
"""
