"""The arithmetic of a step, once for each kind of kernel."""
