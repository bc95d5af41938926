from ._gemini import GeminiLive as GeminiLive
from ._openai import OpenAIRealtime as OpenAIRealtime
from .local import LocalModels as LocalModels
