"""What a step does, and in which order: settings, units and the vote on finite gradients."""
