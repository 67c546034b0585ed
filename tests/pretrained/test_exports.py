"""Each export of a model with a base gives our answers in the other library's own usual call."""

import pytest
import soundfile
import soxr
import torch

import seqwright
from seqwright.pretrained.hub import quietly
from tests.pretrained.runs import examples

GREEDY = ["output.search.beam=1"]


def exported(cli, config, to, *flags):
    path = config["run_dir"] / f"{to}{len(flags)}"
    status, _, errors = cli("export", config["run_dir"], "--to", to, "--output", path, *flags)
    assert status == 0, errors
    return str(path)


def samples(paths):
    return [soxr.resample(*soundfile.read(path, dtype="float32"), 16000) for path in paths]


@pytest.mark.parametrize(
    ("case", "task"),
    [
        ("speech with its head", "automatic-speech-recognition"),
        ("classifier", "text-classification"),
        ("tagger", "ner"),
    ],
)
def test_a_pipeline_gives_our_answers(case, task, tuned, toy, cli):
    import transformers

    config, given = tuned(case), examples(case, toy)
    expected = [each.value for each in seqwright.load(config["run_dir"]).predict(given)]
    with quietly():
        pipeline = transformers.pipeline(task, exported(cli, config, "transformers"), device="cpu")
    if task == "ner":
        assert [[word["entity"] for word in each] for each in pipeline(given, ignore_labels=[])] == expected
    elif task == "text-classification":
        assert [each["label"] for each in pipeline(given)] == expected
    else:
        assert [" ".join(pipeline(each)["text"].split()) for each in samples(given)] == expected


@pytest.mark.parametrize("case", ["t5", "bart's decoder", "marian", "whisper"])
def test_generate_writes_our_texts(case, tuned, toy, cli):
    import transformers

    config, given = tuned(case), examples(case, toy, 3)
    model, folder = seqwright.load(config["run_dir"], overrides=GREEDY), exported(cli, config, "transformers")
    expected = [each.value for each in model.predict(given)]
    with quietly(), torch.no_grad():
        if case == "whisper":
            pipeline = transformers.pipeline("automatic-speech-recognition", folder, device="cpu")
            found = [
                pipeline(each, generate_kwargs={"num_beams": 1, "max_new_tokens": 8})["text"] for each in samples(given)
            ]
        else:
            tokenizer, task = (
                transformers.AutoTokenizer.from_pretrained(folder),
                model.spec.architecture.bases["x"].task,
            )
            batch = tokenizer([f"{task or ''} {each}".strip() for each in given], padding=True, return_tensors="pt")
            options = {"num_beams": 1, "max_new_tokens": 8 + (case == "bart's decoder"), "forced_eos_token_id": None}
            ids = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).generate(**batch, **options)
            found = tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert any(expected) and [" ".join(each.split()) for each in found] == expected


@pytest.mark.parametrize("case", ["t5", "bart's decoder", "marian", "whisper"])
def test_ctranslate2_takes_a_base_with_its_decoder(case, tuned, cli):
    ctranslate2 = pytest.importorskip("ctranslate2")
    flags = ["--quantization", "int8"] * (case == "t5")  # an export is verified before it is put in place
    assert ctranslate2.contains_model(exported(cli, tuned(case), "ctranslate2", *flags))


@pytest.mark.parametrize("case", ["frozen speech", "tagger", "whisper"])
def test_onnx_takes_a_base(case, tuned, cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    path = exported(cli, tuned(case), "onnx")  # verified at other batch sizes and lengths than the traced ones
    graph = onnxruntime.InferenceSession(f"{path}/encoder.onnx" if case == "whisper" else path).get_inputs()
    assert [each.name for each in graph] == ["x", "x_lengths"]
    assert all(isinstance(axis, str) for axis in graph[0].shape)


@pytest.mark.parametrize(
    ("case", "to", "reason"),
    [
        ("frozen speech", "transformers", "`layers` after the base model"),
        ("t5's encoder", "transformers", "this `classes` output on a `t5` model"),
        ("tagger", "ctranslate2", "without its own decoder"),
    ],
)
def test_what_a_library_has_no_class_for_is_refused(case, to, reason, tuned, cli, here):
    status, _, errors = cli("export", tuned(case)["run_dir"], "--to", to, "--output", "out")
    assert status == 1 and reason in errors and not list(here.iterdir())
