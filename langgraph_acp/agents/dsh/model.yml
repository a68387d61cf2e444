- id: acp
  config:
    provider: !!js process.env.LANGGRAPH_ACP_PROVIDER
    model: !!js process.env.LANGGRAPH_ACP_MODEL
