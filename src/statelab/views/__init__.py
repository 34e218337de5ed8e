"""What users look at: the figures, the strategy lab and the inspector."""
