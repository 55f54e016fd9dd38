"""Runs the real Megatron on CPU ranks. docs/megatron.md says how, and what that shows."""
