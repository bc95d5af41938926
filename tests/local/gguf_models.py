"""Small Hugging Face models as GGUF files for llama-server, converted once into the cache of converted models."""

import gguf
import numpy as np

from brisvox.providers.local._convert import _read_json, _read_weights
from brisvox.providers.local._store import converted, fetch

WITH_TOOLS = "ibm-granite/granite-4.0-350m"
WITHOUT_TOOLS = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FAMILIES = {WITH_TOOLS: (gguf.MODEL_ARCH.GRANITE, "dbrx"), WITHOUT_TOOLS: (gguf.MODEL_ARCH.LLAMA, "smollm")}
"""Each model's architecture, and llama.cpp's name for the way it splits text into words."""

_WHOLE, _REAL = gguf.GGUFValueType.UINT32, gguf.GGUFValueType.FLOAT32
_SETTINGS = {
    "num_hidden_layers": (gguf.Keys.LLM.BLOCK_COUNT, _WHOLE),
    "hidden_size": (gguf.Keys.LLM.EMBEDDING_LENGTH, _WHOLE),
    "intermediate_size": (gguf.Keys.LLM.FEED_FORWARD_LENGTH, _WHOLE),
    "max_position_embeddings": (gguf.Keys.LLM.CONTEXT_LENGTH, _WHOLE),
    "num_attention_heads": (gguf.Keys.Attention.HEAD_COUNT, _WHOLE),
    "num_key_value_heads": (gguf.Keys.Attention.HEAD_COUNT_KV, _WHOLE),
    "rms_norm_eps": (gguf.Keys.Attention.LAYERNORM_RMS_EPS, _REAL),
    "rope_theta": (gguf.Keys.Rope.FREQ_BASE, _REAL),
    "attention_multiplier": (gguf.Keys.Attention.SCALE, _REAL),
    "embedding_multiplier": (gguf.Keys.LLM.EMBEDDING_SCALE, _REAL),
    "residual_multiplier": (gguf.Keys.LLM.RESIDUAL_SCALE, _REAL),
    "logits_scaling": (gguf.Keys.LLM.LOGIT_SCALE, _REAL),
}
_EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0


def gguf_file(name):
    return converted(name, convert_gguf) / "model.gguf"


def convert_gguf(name, into):
    architecture, splitting = _FAMILIES[name]
    config = _read_json(name, "config.json")
    writer = gguf.GGUFWriter(into / "model.gguf", gguf.MODEL_ARCH_NAMES[architecture])
    for setting, (key, kind) in _SETTINGS.items():
        if setting in config:
            writer.add_key_value(key.format(arch=writer.arch), config[setting], kind)
    _add_tokenizer(writer, name, splitting)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for key, values in _llama_weights(name, config["hidden_size"] // config["num_attention_heads"]):
        target = names.get_name(f"model.{key}", (".weight",)) or names.get_name(key, (".weight",))
        kind = _EIGHT_BITS if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(target, gguf.quantize(values, kind), raw_dtype=kind)
    for step in writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close:
        step()


def _add_tokenizer(writer, name, splitting):
    tokenizer = _read_json(name, "tokenizer.json")
    by_id = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        by_id[token["id"]] = token["content"], gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"]
    texts, kinds = zip(*(by_id[number] for number in range(len(by_id))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    # SpecialVocab reads the merges, the special tokens and the chat template from the folder of the download.
    in_config = "chat_template" in _read_json(name, "tokenizer_config.json")
    folder = fetch(name, "tokenizer_config.json" if in_config else "chat_template.jinja").parent
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _llama_weights(name, head_size):
    """The weights under Llama's names, laid out as llama.cpp reads them."""
    for key, values in _read_weights(name).items():
        if "shared_mlp.input_linear" in key:  # Granite keeps two matrices in one
            for part, half in zip(("gate", "up"), np.vsplit(values, 2), strict=True):
                yield key.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        elif key.endswith(("q_proj.weight", "k_proj.weight")):
            # The rows that rotate together are half a head apart in the download, and neighbours in llama.cpp.
            within_head = np.arange(head_size).reshape(2, -1).T.ravel()
            yield key, values[np.add.outer(np.arange(0, len(values), head_size), within_head).ravel()]
        else:
            yield key.replace("shared_mlp.output_linear", "mlp.down_proj"), values
