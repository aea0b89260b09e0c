"""The compiled sums, the solver and the direct fit, on which every fit rests."""
