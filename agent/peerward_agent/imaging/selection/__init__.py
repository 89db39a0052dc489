"""Which decoded images become cases, on which side, and what is wrong with them."""
