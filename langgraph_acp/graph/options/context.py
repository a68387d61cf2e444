"""`ACPContext`: the options that an assistant may choose."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

# Studio's form has a box for a plain string, and none for a union.
_Text = Annotated[str | None, WithJsonSchema({"type": "string"})]


class ACPContext(BaseModel):
    """A `context_schema` with which a run or an assistant chooses three options.

    Each field fills the option of its name in every agent of the graph that leaves that option
    unset. An empty field chooses nothing, and any other key is ignored. Subclass it to add fields
    for your own resolvers.

    Example:
        ```python
        graph = acp_subgraph("demo", context_schema=ACPContext)
        graph.invoke({"messages": "Hello"}, context={"system_prompt": "Be brief."})
        ```
    """

    model_config = ConfigDict(extra="ignore", defer_build=True)

    model: _Text = Field(default=None, description="One of the models that the agent offers.")
    mode: _Text = Field(default=None, description="One of its modes that ask, such as plan.")
    system_prompt: _Text = Field(
        default=None,
        description="Standing instructions.",
        json_schema_extra={"langgraph_type": "prompt"},
    )


def chosen_by(context: object) -> dict[str, str]:
    if not isinstance(context, ACPContext):
        return {}
    values = {name: (getattr(context, name) or "").strip() for name in ACPContext.model_fields}
    return {name: value for name, value in values.items() if value}
