"""The estimator: what each cycle of development work took, and what the next will take."""
