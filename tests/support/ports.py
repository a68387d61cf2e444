import socket
from contextlib import contextmanager


@contextmanager
def reserved_port():
    """A port that a server may listen on, and that the system gives to nobody else meanwhile."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address), listener.accept()[0]:
            listener.close()  # the open connection keeps the port
            yield address[1]
