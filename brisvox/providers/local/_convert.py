"""From safetensors to CTranslate2's 8-bit format. CTranslate2's own converter would need PyTorch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from ctranslate2.specs import Activation, TransformerDecoderModelSpec, WhisperSpec
from numpy.typing import NDArray
from tokenizers import Tokenizer

from brisvox.errors import ConfigError
from brisvox.providers.local._store import fetch

Weights = dict[str, NDArray[np.float32]]


def convert_whisper(name: str, into: Path) -> None:
    config = _read_json(name, "config.json")
    if config.get("model_type") != "whisper":
        raise ConfigError(f"{name} is not a Whisper model: choose one such as openai/whisper-base")
    weights = _read_weights(name)
    spec = WhisperSpec(
        *(config[f"{side}_{count}"] for side in ("encoder", "decoder") for count in ("layers", "attention_heads"))
    )
    for side, half in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        half.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        _set_norm(half.layer_norm, weights, f"{side}.layer_norm")
        for number, layer in enumerate(half.layer):
            _set_whisper_layer(layer, weights, f"{side}.layers.{number}")
    _set_linear(spec.encoder.conv1, weights, "encoder.conv1")
    _set_linear(spec.encoder.conv2, weights, "encoder.conv2")
    spec.decoder.embeddings.weight = weights["decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]
    generation = _read_json(name, "generation_config.json")
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    _save(spec, name, into)


def _set_whisper_layer(layer: Any, weights: Weights, at: str) -> None:
    _set_norm(layer.self_attention.layer_norm, weights, f"{at}.self_attn_layer_norm")
    _set_linear(layer.self_attention.linear[0], weights, *(f"{at}.self_attn.{part}_proj" for part in "qkv"))
    _set_linear(layer.self_attention.linear[1], weights, f"{at}.self_attn.out_proj")
    if at.startswith("decoder"):
        _set_norm(layer.attention.layer_norm, weights, f"{at}.encoder_attn_layer_norm")
        for linear, parts in zip(layer.attention.linear, (["q"], ["k", "v"], ["out"]), strict=True):
            _set_linear(linear, weights, *(f"{at}.encoder_attn.{part}_proj" for part in parts))
    _set_norm(layer.ffn.layer_norm, weights, f"{at}.final_layer_norm")
    _set_linear(layer.ffn.linear_0, weights, f"{at}.fc1")
    _set_linear(layer.ffn.linear_1, weights, f"{at}.fc2")


def convert_llama(name: str, into: Path) -> None:
    config = _read_json(name, "config.json")
    rope = config.get("rope_parameters") or config
    if (
        config.get("model_type") != "llama"
        or config.get("rope_scaling")
        or rope.get("rope_type", "default") != "default"
    ):
        raise ConfigError(f"{name} is not a plain Llama model such as SmolLM2: serve it from a chat endpoint instead")
    weights = _read_weights(name)
    spec = TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        num_heads_kv=config.get("num_key_value_heads"),
        activation=Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=rope.get("rope_theta", 10_000),
    )
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    spec.decoder.scale_embeddings = False
    spec.decoder.embeddings.weight = weights["embed_tokens.weight"]
    spec.decoder.projection.weight = weights.get("lm_head.weight", weights["embed_tokens.weight"])
    _set_norm(spec.decoder.layer_norm, weights, "norm")
    for number, layer in enumerate(spec.decoder.layer):
        _set_llama_layer(layer, weights, f"layers.{number}")
    shutil.copyfile(fetch(name, "tokenizer_config.json"), into / "tokenizer_config.json")
    if "chat_template" not in _read_json(name, "tokenizer_config.json"):
        shutil.copyfile(fetch(name, "chat_template.jinja"), into / "chat_template.jinja")
    _save(spec, name, into)


def _set_llama_layer(layer: Any, weights: Weights, at: str) -> None:
    _set_norm(layer.self_attention.layer_norm, weights, f"{at}.input_layernorm")
    _set_linear(layer.self_attention.linear[0], weights, *(f"{at}.self_attn.{part}_proj" for part in "qkv"))
    _set_linear(layer.self_attention.linear[1], weights, f"{at}.self_attn.o_proj")
    _set_norm(layer.ffn.layer_norm, weights, f"{at}.post_attention_layernorm")
    _set_linear(layer.ffn.linear_0, weights, f"{at}.mlp.gate_proj")
    _set_linear(layer.ffn.linear_0_noact, weights, f"{at}.mlp.up_proj")
    _set_linear(layer.ffn.linear_1, weights, f"{at}.mlp.down_proj")


def _set_norm(norm: Any, weights: Weights, at: str) -> None:
    norm.gamma = weights[f"{at}.weight"]
    if f"{at}.bias" in weights:
        norm.beta = weights[f"{at}.bias"]


def _set_linear(linear: Any, weights: Weights, *parts: str) -> None:
    """Several parts are fused into one layer. Whisper's keys have no bias, though its queries and values do."""
    matrices = [weights.pop(f"{part}.weight") for part in parts]
    linear.weight = np.concatenate(matrices)
    if any(f"{part}.bias" in weights for part in parts):
        biases = [
            weights.get(f"{part}.bias", np.zeros(len(m), np.float32)) for part, m in zip(parts, matrices, strict=True)
        ]
        linear.bias = np.concatenate(biases)


def _read_json(name: str, file: str) -> Any:
    return json.loads(fetch(name, file).read_bytes())


def _read_weights(name: str) -> Weights:
    tensors = safetensors.deserialize(fetch(name, "model.safetensors").read_bytes())  # type: ignore[no-untyped-call]
    weights = {}
    while tensors:
        key, tensor = tensors.pop()
        if tensor["dtype"] == "BF16":  # numpy lacks this type, which is the upper half of a float32
            values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4"}[tensor["dtype"]]).astype(np.float32)
        weights[key.removeprefix("model.")] = values.reshape(tensor["shape"])
    return weights


def _save(spec: Any, name: str, into: Path) -> None:
    shutil.copyfile(fetch(name, "tokenizer.json"), into / "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(into / "tokenizer.json")).compile()
    tokens = enumerate(map(tokenizer.id_to_token, range(spec.get_vocabulary_size())))
    # An empty token must stay: it is how CTranslate2 knows a multilingual Whisper.
    spec.register_vocabulary([f"<unused{number}>" if token is None else token for number, token in tokens])
    spec.validate()
    spec.optimize("int8")
    spec.save(str(into))
