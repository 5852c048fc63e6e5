"""Move the workload's replica count towards a target."""
