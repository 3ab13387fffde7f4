"""Write SmolLM2, a Llama model with a byte-level BPE tokenizer, as a GGUF file."""

import re

import gguf

from recoeval.providers.local.model_files import ModelFiles, ModelName, read_weights


def write_gguf(model, path):
    files = ModelFiles(ModelName(model, "the model"))
    config = files.json("config.json")
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, files, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in sorted(read_weights(files.need("model.safetensors")).items()):
        if rotated := re.search(r"\.([qk])_proj\.", name):
            tensor = _interleaved(tensor, heads[rotated[1]])
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        target = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(target, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _interleaved(matrix, heads):
    """Transformers rotates each head's first half against its second; llama.cpp, neighbours."""
    half = len(matrix) // heads // 2
    order = [
        (2 * head + side) * half + at
        for head in range(heads)
        for at in range(half)
        for side in (0, 1)
    ]
    return matrix[order]


def _add_tokenizer(writer, files, config):
    tokenizer = files.json("tokenizer.json")
    codes, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(codes, key=codes.get)
    special = {entry["content"] for entry in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if t in special else "NORMAL"] for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(files.json("tokenizer_config.json")["chat_template"])
