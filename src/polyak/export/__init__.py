"""Policies as ONNX models or as C, which run without JAX or Polyak."""
