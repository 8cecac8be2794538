"""Policies as ONNX models, which run without JAX or Polyak."""
