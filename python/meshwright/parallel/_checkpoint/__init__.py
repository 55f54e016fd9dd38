"""A whole job's checkpoint. docs/checkpoint-format.md describes the format."""
