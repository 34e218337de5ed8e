"""The offline model, and the OpenAI-compatible endpoint that serves it or a real one."""
