"""Which session a call has, how it is opened, and what it has been told."""
