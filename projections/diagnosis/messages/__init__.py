"""Reads what schedulers, autoscalers and kubelets write. `explain` loads these, so they know no object."""
