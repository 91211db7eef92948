"""Find the pools of an ONNX model, and compare the runtimes on each."""
