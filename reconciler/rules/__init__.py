"""Pure rules. Each reads projections and returns a step with its evidence."""
