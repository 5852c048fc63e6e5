"""What must hold before a fleet's objects are touched. Each gate returns the step that ends the pass."""
