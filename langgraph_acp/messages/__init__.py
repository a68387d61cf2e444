"""LangChain's messages to and from ACP's content, and the notes that we add. No I/O."""
