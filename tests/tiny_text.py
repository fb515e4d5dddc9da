"""A tiny untrained BERT, its tokenizer and some labelled texts, made without a network."""

import csv
from pathlib import Path

import numpy as np

WORDS = [f"w{number}" for number in range(295)]  # More ids than a byte holds.
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def write_bert(folder, words=WORDS, dropout=0.1):
    """Two layers, 16 wide. Returns the folder, which serves as a network's `path` and as a stream's `tokenizer`."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    vocabulary = {token: number for number, token in enumerate([*SPECIAL, *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 2), ("[SEP]", 3)])
    special = {f"{token[1:-1].lower()}_token": token for token in SPECIAL}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_max_length=32, **special).save_pretrained(folder)

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    with torch.random.fork_rng(devices=[]):
        model = BertModel(BertConfig(vocab_size=len(vocabulary), max_position_embeddings=32, **sizes, **rates))
    rng = np.random.default_rng(0)
    for name, weight in sorted(model.named_parameters()):
        if weight.dim() == 2:
            scale = 1.0 if "word_embeddings" in name else 0.15
            weight.data = torch.from_numpy(rng.normal(0, scale, weight.shape)).float()
    model.save_pretrained(folder)
    return Path(folder)


def write_texts(file, classes=4, each=20):
    """A table of texts of 3 to 9 words. Each class has five words of its own."""
    rng = np.random.default_rng(0)
    with Path(file).open("w", newline="") as opened:
        writer = csv.writer(opened)
        writer.writerow(["text", "label"])
        for label in range(classes):
            own = WORDS[::-1][5 * label :][:5]
            writer.writerows([" ".join(rng.choice(own, rng.integers(3, 10))), f"c{label}"] for _ in range(each))
    return Path(file)


def text_benchmark(folder, dropout=0.1):
    """A suite's `stream` and `network`, for two tasks of two classes, with their files in `folder`."""
    bert, texts = str(write_bert(Path(folder, "bert"), dropout=dropout)), str(write_texts(Path(folder, "texts.csv")))
    stream = {"use": "class-split", "dataset": "text", "path": texts, "tokenizer": bert, "max_tokens": 12}
    return stream | {"batch_size": 8}, {"use": "hugging-face", "path": bert}
