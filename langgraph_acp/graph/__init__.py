"""The nodes and the entry points. The folders in here never import these files."""
