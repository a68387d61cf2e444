"""What goes to an agent and comes back, converted. No I/O."""
