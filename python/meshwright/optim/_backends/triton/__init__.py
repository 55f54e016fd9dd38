"""The back end for NVIDIA and AMD GPUs. Its modules need Triton, so they are imported late."""
