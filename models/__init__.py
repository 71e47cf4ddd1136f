"""The models and their training, as functions of arrays.

They need only torch, NumPy, scikit-learn and safetensors.
"""
