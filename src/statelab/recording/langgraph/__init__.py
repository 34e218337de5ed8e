"""Recording a LangGraph graph, and playing a transcript through one."""
