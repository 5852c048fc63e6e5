"""List, watch and re-read a cluster: the only way in."""
