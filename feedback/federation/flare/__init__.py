"""The federation on NVIDIA FLARE: its certificates, its network layer and its homomorphic encryption.

FLARE's job runtime is left out on purpose. Its clients take jobs and shell commands from their server, and
consult their own policy on a command only if the server asks them to.
"""
