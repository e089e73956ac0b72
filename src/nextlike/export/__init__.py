"""ONNX graphs and Parquet tables."""
