"""Recording an Agno Agent, and playing a transcript through one."""
