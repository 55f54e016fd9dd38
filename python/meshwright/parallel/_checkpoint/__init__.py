"""A whole job's checkpoint. docs/checkpoints.md describes the format."""
