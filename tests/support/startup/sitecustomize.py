"""Python runs this at the start of each host and dev server, which have it on their path.

A third of the time to import LangGraph goes to looking for garbage among its modules. So the first
objects are passed over, and from then on the collector works as it does for a user.
"""

import gc

FIRST_OBJECTS = 150_000  # fewer than the import of the library makes
USUAL = gc.get_threshold()


def collect_as_usual(phase, info):
    gc.freeze()
    gc.set_threshold(*USUAL)
    gc.callbacks.remove(collect_as_usual)


gc.set_threshold(FIRST_OBJECTS)
gc.callbacks.append(collect_as_usual)
