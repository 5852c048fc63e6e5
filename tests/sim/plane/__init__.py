"""The rest of Kubernetes, as controllers that each act a random while after a change."""
