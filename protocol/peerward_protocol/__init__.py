"""What sites say, and what they do about it. No socket, clock, thread, disk or torch."""
