"""Embeddings made by hashing words. Texts are near if they share words, whatever they mean."""

import base64
import hashlib
import math
import struct

from statelab.endpoint.protocol import ApiError, Json
from statelab.strategies.text import words
from statelab.strategies.tokens import o200k

_DIMENSIONS, _MAX_DIMENSIONS = 1536, 8192


def _vector(text: str, size: int) -> list[float]:
    vector = [0.0] * size
    for word in set(words(text)) or {""}:  # never all zeros, which has no direction
        vector[int.from_bytes(hashlib.blake2b(word.encode("utf-8", "replace")).digest()[:8]) % size] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


def embeddings(request: Json, model: str) -> Json:
    texts, size = request.get("input"), request.get("dimensions") or _DIMENSIONS
    texts = [texts] if isinstance(texts, str) else texts
    if not (texts and isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise ApiError(
            "'input' must be a string or a list of strings. LangChain's OpenAIEmbeddings sends those "
            "with check_embedding_ctx_length=False.",
            param="input",
        )
    if not (isinstance(size, int) and 0 < size <= _MAX_DIMENSIONS):
        raise ApiError(f"'dimensions' must be from 1 to {_MAX_DIMENSIONS}.", param="dimensions")
    data = []
    for index, text in enumerate(texts):
        vector: list[float] | str = _vector(text, size)
        if request.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{size}f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(o200k, texts)))
    return {"object": "list", "model": model, "data": data, "usage": usage}
