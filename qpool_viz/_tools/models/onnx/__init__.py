"""Everything that needs the onnx package."""
