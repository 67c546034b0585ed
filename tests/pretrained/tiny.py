"""These functions save tiny random base models of every family, so that no test needs the network."""

import functools
import io
import json
import string

import sentencepiece
import tokenizers
import torch
import transformers as tf
from tokenizers import decoders, models, pre_tokenizers, processors

from seqwright.pretrained.causal import MODEL_TYPES
from seqwright.pretrained.hub import quietly

WORDS = ["one", "two", "three", "four"]
TAGS = ["O", "B-A", "B-B"]
TASKS = {"count": {"prefix": "count: "}, "spell": {"prefix": "spell: "}}
_SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
_SEQ2SEQ = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 2, "init_std": 0.3}
_SEQ2SEQ |= {
    f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in (("ffn_dim", 32), ("attention_heads", 2))
}


def _speech(folder, kind, head=True, **settings):
    letters = ["<pad>", "<unk>", "|", *string.ascii_uppercase]
    convolutions = {"conv_dim": (8,) * 3, "conv_kernel": (40, 4, 4), "conv_stride": (20, 4, 2)}
    positions = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    config = tf.AutoConfig.for_model(kind, vocab_size=len(letters), **_SIZES, **convolutions, **positions, **settings)
    config.initializer_range = 0.3
    (folder / "vocab.json").write_text(json.dumps({letter: index for index, letter in enumerate(letters)}))
    tokenizer = tf.Wav2Vec2CTCTokenizer(folder / "vocab.json", bos_token=None, eos_token=None)
    return (tf.AutoModelForCTC if head else tf.AutoModel).from_config(config), tokenizer, tf.Wav2Vec2FeatureExtractor()


def _whisper(folder):
    vocabulary = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġo", "Ġt", "Ġf"]
    special = "endoftext startoftranscript en de translate transcribe startoflm startofprev nospeech notimestamps"
    ids = {f"<|{name}|>": index for index, name in enumerate(special.split(), len(vocabulary))}
    end, start, english, german, translate, transcribe, *_, last = ids.values()
    tokenizer = tf.WhisperTokenizer(
        vocab={token: index for index, token in enumerate(vocabulary)} | ids,
        merges=[("Ġ", letter) for letter in "otf"],
        additional_special_tokens=list(ids),
    )
    marks = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end, "decoder_start_token_id": start}
    sizes = {"vocab_size": last + 1, "max_source_positions": 100, "max_target_positions": 48, "num_mel_bins": 16}
    model = tf.WhisperForConditionalGeneration(
        tf.WhisperConfig(**_SEQ2SEQ, **marks, **sizes, begin_suppress_tokens=None)
    )
    model.generation_config = tf.GenerationConfig(
        **marks,
        max_length=48,
        is_multilingual=True,
        no_timestamps_token_id=last,
        lang_to_id={"<|en|>": english, "<|de|>": german},
        task_to_id={"translate": translate, "transcribe": transcribe},
        begin_suppress_tokens=[end],
        suppress_tokens=[
            index for index, token in enumerate(vocabulary) if not token[-1].isascii() or not token[-1].isalpha()
        ]
        + list(range(start, last + 1)),
    )
    return model, tokenizer, tf.WhisperFeatureExtractor(feature_size=16, chunk_length=2)


def _fast_tokenizer(template, by_words):
    """Give letters and a few words: as WordPiece for an encoder, and with SentencePiece's spaces for a decoder."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    if by_words:
        tokens = [*special, *WORDS, *string.ascii_lowercase, *(f"##{each}" for each in string.ascii_lowercase)]
        own = tokenizers.Tokenizer(
            models.WordPiece({token: index for index, token in enumerate(tokens)}, unk_token="<unk>")
        )
        own.pre_tokenizer, own.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    else:
        tokens = [*special, "▁", ":", *(f"▁{word}" for word in [*WORDS, *"abcd"]), *string.ascii_lowercase]
        own = tokenizers.Tokenizer(models.Unigram([(token, -1.0) for token in tokens], 3))
        own.pre_tokenizer, own.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    own.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 2)])
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), special, strict=True))
    return tf.PreTrainedTokenizerFast(tokenizer_object=own, model_input_names=["input_ids", "attention_mask"], **names)


def _encoder(folder, kind, auto=tf.AutoModel, labels=("no", "yes")):
    tokenizer = _fast_tokenizer("<s> $A </s>", by_words=True)
    sizes = {"dim": 16, "n_layers": 3, "n_heads": 2, "hidden_dim": 32} if kind == "distilbert" else dict(_SIZES)
    sizes |= {"electra": {"embedding_size": 16}, "deberta-v2": {"pooler_hidden_size": 16}}.get(kind, {})
    sizes |= {"cls_token_id": 0, "sep_token_id": 2} if kind == "modernbert" else {}
    marks = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "id2label": dict(enumerate(labels))}
    config = tf.AutoConfig.for_model(kind, vocab_size=len(tokenizer), max_position_embeddings=24, **sizes, **marks)
    config.initializer_range = 0.3
    return auto.from_config(config), tokenizer


def _causal(folder, kind):
    tokenizer = _fast_tokenizer("$A", by_words=False)
    sizes = _SIZES | ({"num_key_value_heads": 1} if kind in ("llama", "qwen2") else {})
    marks = {"bos_token_id": 0, "eos_token_id": 2, "initializer_range": 0.3}
    config = tf.AutoConfig.for_model(kind, vocab_size=len(tokenizer) + 2, max_position_embeddings=24, **sizes, **marks)
    return tf.AutoModelForCausalLM.from_config(config), tokenizer


def _t5(folder):
    tokenizer = _fast_tokenizer("$A </s>", by_words=False)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "vocab_size": len(tokenizer) + 2}
    config = tf.T5Config(**sizes, pad_token_id=1, eos_token_id=2, decoder_start_token_id=1, task_specific_params=TASKS)
    return tf.T5ForConditionalGeneration(config), tokenizer


def _bart(folder):
    tokenizer = _fast_tokenizer("<s> $A </s>", by_words=False)
    model = tf.BartForConditionalGeneration(
        tf.BartConfig(**_SEQ2SEQ, vocab_size=len(tokenizer), max_position_embeddings=40)
    )
    model.generation_config.forced_bos_token_id = 0
    model.final_logits_bias.normal_()
    return model, tokenizer


def _marian(folder):
    lines, written = [" ".join(WORDS), " ".join(string.ascii_lowercase)] * 5, io.BytesIO()
    options = {"vocab_size": 50, "hard_vocab_limit": False, "minloglevel": 2, "bos_id": -1, "eos_id": -1}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=written, **options)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    tokens = ["</s>", *map(pieces.id_to_piece, range(len(pieces))), ">>deu<<", "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    files = [folder / name for name in ("source.spm", "target.spm")]
    for file in files:
        file.write_bytes(written.getvalue())
    pad = len(tokens) - 1
    marks = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0, "forced_eos_token_id": 0}
    config = tf.MarianConfig(
        **_SEQ2SEQ, **marks, vocab_size=len(tokens), max_position_embeddings=40, scale_embedding=True
    )
    model = tf.MarianMTModel(config)
    model.generation_config.bad_words_ids = [[pad]]
    model.final_logits_bias.normal_()
    model.get_input_embeddings().weight.data[pad] = 0  # as in the published models, and as CTranslate2 takes it
    return model, tf.MarianTokenizer(*map(str, files), str(folder / "vocab.json"))


def _chronos(folder, version):
    import chronos

    own = {"context_length": 32, "input_patch_size": 4, "input_patch_stride": 4, "use_reg_token": True}
    own |= {"quantiles": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "initializer_factor": 0.5}
    if version == 2:
        own |= {"output_patch_size": 4, "max_output_patches": 4, "use_arcsinh": True}
        return [chronos.Chronos2Model(chronos.chronos2.config.Chronos2CoreConfig(**sizes, chronos_config=own))]
    config = tf.T5Config(**sizes, decoder_start_token_id=0, chronos_config=own | {"prediction_length": 8})
    return [chronos.chronos_bolt.ChronosBoltModelForForecasting(config)]


SERIES = {"bolt": lambda folder: _chronos(folder, 1), "chronos-2": lambda folder: _chronos(folder, 2)}
_STABLE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}
SPEECH = {
    "wav2vec2": lambda folder: _speech(folder, "wav2vec2"),
    "xls-r": lambda folder: _speech(folder, "wav2vec2", head=False, **_STABLE),
    "mms": lambda folder: _speech(folder, "wav2vec2", adapter_attn_dim=4, **_STABLE),
    **{
        kind: lambda folder, kind=kind: _speech(folder, kind)
        for kind in ("hubert", "wavlm", "unispeech", "unispeech-sat")
    },
    "whisper": _whisper,
}
_ENCODERS = (
    "bert",
    "distilbert",
    "electra",
    "mpnet",
    "modernbert",
    "deberta-v2",
    "roberta",
    "xlm-roberta",
    "camembert",
)
TEXT = {
    **{kind: lambda folder, kind=kind: _encoder(folder, kind) for kind in _ENCODERS},
    "modernbert": lambda folder: _encoder(folder, "modernbert", tf.AutoModelForMaskedLM),
    "classifier": lambda folder: _encoder(folder, "distilbert", tf.AutoModelForSequenceClassification, WORDS),
    "tagger": lambda folder: _encoder(folder, "bert", tf.AutoModelForTokenClassification, TAGS),
    "t5": _t5,
    "bart": _bart,
    "marian": _marian,
}


CAUSAL = {kind: functools.partial(_causal, kind=kind) for kind in MODEL_TYPES}


def save(name, folder):
    """Write the base model `name` into `folder`."""
    folder.mkdir(parents=True)
    with quietly(), torch.random.fork_rng():
        torch.manual_seed(0)
        for part in (SPEECH | TEXT | SERIES | CAUSAL)[name](folder):
            part.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    return folder
