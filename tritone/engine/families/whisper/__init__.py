"""OpenAI's Whisper, of any size, from the safetensors of a Hugging Face model."""
