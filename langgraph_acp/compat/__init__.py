"""Every use of LangGraph's private names, with one file for each thing that we need of them."""
