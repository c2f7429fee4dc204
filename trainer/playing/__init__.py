"""Using trained weights: loading a policy, recording a video, and exporting to ONNX."""
