"""Muon.for_model: which rule, orientation and split each parameter of a model gets."""
