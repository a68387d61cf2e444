"""What is stored of a session, which one to open, and what to send it. No I/O."""
