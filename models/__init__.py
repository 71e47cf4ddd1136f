"""What is learned, as functions of arrays. Needs only torch, NumPy, scikit-learn and safetensors."""
