from langchain_core.tracers.base import BaseTracer


class Recorder(BaseTracer):
    """A tracer that keeps its runs, as LangSmith would get them."""

    run_inline = True

    def __init__(self):
        super().__init__(_schema_format="original+chat")
        self.started = []

    def _on_run_create(self, run):
        self.started.append(run)

    def _persist_run(self, run):
        pass

    def of_type(self, run_type):
        return [run for run in self.started if run.run_type == run_type]
