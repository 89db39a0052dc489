"""The parts that screens are built from. All of them show text as text, never as HTML."""
