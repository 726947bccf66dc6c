"""What 64-bit floats can be trusted with. The core and exported SQL both take it from here."""

# A number's fourth power must be finite.
LARGEST_NUMBER = 1e70
# A sum of weights is squared.
SMALLEST_WEIGHT = 1e-140
# Whole numbers are exact below this.
EXACT_BELOW = 2**53
# The share of a figure by which rounding may have moved it, where it is no fraction of counts.
INEXACT_SLACK = 1e-12
