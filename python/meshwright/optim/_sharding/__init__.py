"""Parameters that lie on several ranks: as shards of a DTensor, or as replicas with an owner."""
