"""A hospital's image archive: finding exams in it, retrieving them, and sending results back."""
