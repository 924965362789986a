"""Continue a text with DistilGPT2, a language model of 82 million parameters from Hugging Face.

It needs the extra `gpt2`, for the hub and the tokenizer. The first run downloads 353 MB.
"""

import argparse
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import minigrad as mg
import minigrad.nn.functional as F

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default="The best way to learn about computer graphics is")
parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 on the hub, or a folder with its files")
parser.add_argument("--tokens", type=int, default=30, help="how many to add")
parser.add_argument("--top-k", type=int, default=40, help="draw among so many likeliest tokens; 1 takes the best")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

print("Running on", mg.gl.info()["renderer"] if mg.get_default_device() == "gl" else "the CPU")
mg.manual_seed(args.seed)


def model_file(name):
    return Path(args.model, name) if Path(args.model).is_dir() else Path(hf_hub_download(args.model, name))


config = json.loads(model_file("config.json").read_bytes())
tokenizer = Tokenizer.from_file(str(model_file("tokenizer.json")))
weights = {name.removeprefix("transformer."): x for name, x in mg.load(model_file("model.safetensors")).items()}

# The model has seen this token between texts, so it stands in for an empty prompt.
tokens = tokenizer.encode(args.prompt).ids or [config["eos_token_id"]]
if len(tokens) + args.tokens > config["n_positions"]:
    parser.error(f"the prompt has {len(tokens)} tokens, and the model has room for {config['n_positions']} in all")


def linear(x, name):
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def norm(x, name):
    return F.layer_norm(
        x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"], config["layer_norm_epsilon"]
    )


# The keys and values of earlier tokens never change, so each layer keeps them, and a step computes only the new ones.
heads = config["n_head"]
cache = mg.zeros(config["n_layer"], 2, heads, len(tokens) + args.tokens, config["n_embd"] // heads)


def next_logits(new_tokens, start):
    """The score of every token, to follow the new ones, which begin at position `start`."""
    stop = start + len(new_tokens)
    x = F.embedding(mg.tensor(new_tokens), weights["wte.weight"]) + weights["wpe.weight"][start:stop]
    is_earlier = mg.arange(cache.shape[3]) <= mg.arange(start, stop).unsqueeze(1)
    for layer, (keys, values) in enumerate(cache):
        name = f"h.{layer}"
        projected = linear(norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn")
        queries, keys[:, start:stop], values[:, start:stop] = projected.unflatten(1, (3, heads, -1)).permute(1, 2, 0, 3)
        attended = F.scaled_dot_product_attention(queries, keys, values, is_earlier)
        x = x + linear(attended.transpose(0, 1).flatten(1), f"{name}.attn.c_proj")
        hidden = F.gelu(linear(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc"), approximate="tanh")
        x = x + linear(hidden, f"{name}.mlp.c_proj")
    return weights["wte.weight"] @ norm(x[-1], "ln_f")


seen = 0
for _ in range(args.tokens):
    scores, candidates = next_logits(tokens[seen:], seen).topk(args.top_k)
    seen = len(tokens)
    tokens.append(candidates[scores.softmax(0).multinomial(1)].item())
    if tokens[-1] == config["eos_token_id"]:
        break

print(tokenizer.decode(tokens))
