"""The state between steps: what it consists of, where it lies, and how it reaches a device."""
