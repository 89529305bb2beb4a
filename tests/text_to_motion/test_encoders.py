import json
import string

import pytest
import torch
import transformers

from tests.support.tasks import make_task, result_of, weights_file, weights_of
from tests.text_to_motion.conftest import failure_of, notices_of
from tests.text_to_motion.reference import clip_weights, read
from trainers.engine.context import Context
from trainers.errors import JobError
from trainers.text_to_motion.descriptor import TEXT_TO_MOTION
from trainers.text_to_motion.text import clip
from trainers.text_to_motion.text.encoders import MAX_TOKENS, HuggingFace
from trainers.text_to_motion.text.store import NO_CAPTION, CaptionStore

LETTERS = [f"{start}{letter}" for letter in string.ascii_lowercase for start in ("", "##")]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS]
SIZES = {"vocab_size": len(WORDS), "num_hidden_layers": 1, "num_attention_heads": 2}


def write_encoder(folder, kind="bert", seed=0):
    torch.manual_seed(seed)
    extra = {"t5": {"d_kv": 6, "d_ff": 8}, "gpt2": {"bos_token_id": 2, "eos_token_id": 3}}
    sizes = SIZES | {"hidden_size": 12} | extra.get(kind, {"intermediate_size": 8})
    config = transformers.AutoConfig.for_model(kind, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    vocabulary = {word: at for at, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder


@pytest.fixture
def encode(tmp_path):
    def features(encoder, captions):
        config = {"text_encoder": encoder and str(encoder)}
        task = make_task(TEXT_TO_MOTION, None, tmp_path, config)
        with Context(task, lambda _: None, lambda *_: False) as context:
            return CaptionStore(context).cached(captions).batch(captions)

    return features


@pytest.mark.parametrize("kind", ["bert", "t5", "gpt2", None])
def test_a_captions_features_do_not_depend_on_its_batch(encode, tmp_path, kind):
    encoder = kind and write_encoder(tmp_path / "encoder", kind)
    alone, among = encode(encoder, ["a hop"]), encode(encoder, ["a hop", "x " * 500, NO_CAPTION])
    counts = among["real_tokens"].sum(1)
    assert counts.tolist() == ([6, MAX_TOKENS, 2] if kind else [3, MAX_TOKENS, 1])
    assert among["pool"].equal(counts - 1)
    first, second = (batch["tokens"][0, : counts[0]] for batch in (alone, among))
    torch.testing.assert_close(first, second, atol=4e-3, rtol=0)


def test_a_clip_folder_gives_all_77_places_unmasked(encode, tmp_path):
    values, sizes = read("clip_text")
    tower = clip.text_tower(clip_weights(sizes))
    vision = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    whole = transformers.CLIPModel(
        transformers.CLIPConfig(text_config=tower.config.to_dict(), vision_config=vision)
    )
    whole.text_model.load_state_dict(tower.state_dict())
    whole.save_pretrained(tmp_path / "clip")
    batch = encode(tmp_path / "clip", sizes["captions"])
    assert set(batch) == {"tokens", "pool"}
    assert batch["pool"].equal(values["pool"])
    torch.testing.assert_close(batch["tokens"].float(), values["tokens"], atol=1e-4, rtol=1e-3)


def remove(*names):
    return lambda folder: [(folder / name).unlink(missing_ok=True) for name in names]


def configure(file="config.json", **changes):
    def change(folder):
        config = json.loads((folder / file).read_text())
        (folder / file).write_text(json.dumps(config | changes))

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (remove("tokenizer.json", "vocab.txt"), "tokenizer's files are missing"),
        (remove("model.safetensors"), "model.safetensors"),
        (remove("config.json"), "no config.json"),
        (lambda folder: (folder / "model.safetensors").write_text("junk"), "cannot be used"),
        (configure(num_hidden_layers=2), "lacks weights such as encoder.layer.1"),
        (configure(model_type="own", auto_map={"AutoConfig": "own.Config"}), "custom code"),
        (configure(hidden_size="wide"), "hidden_size"),
        (configure(quantization_config={"quant_method": "bitsandbytes"}), "it is quantized"),
        (lambda folder: (folder / "tokenizer.json").write_text("{}"), "cannot be used"),
    ],
)
def test_an_incomplete_encoder_is_refused_and_not_made_up(encode, tmp_path, damage, message):
    damage(write_encoder(tmp_path / "encoder"))
    with pytest.raises(JobError, match=message):
        encode(tmp_path / "encoder", ["a hop"])


@pytest.mark.parametrize("key", ["vocab", "fast_tokenizer_files"])
def test_an_encoder_cannot_name_files_outside_its_folder(encode, tmp_path, key):
    folder = write_encoder(tmp_path / "encoder")
    (folder / "tokenizer.json").rename(tmp_path / "tokenizer.1.0.json")
    (tmp_path / "words.txt").write_text("\n".join(WORDS))
    value = str(tmp_path / "words.txt") if key == "vocab" else ["../tokenizer.1.0.json"]
    configure("tokenizer_config.json", **{key: value})(folder)
    with pytest.raises(JobError, match=r"tokenizer_config\.json names .* outside its folder"):
        encode(folder, ["a hop"])


def test_an_encoder_does_not_choose_the_code_that_runs_it(encode, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    folder = write_encoder(tmp_path / "encoder")
    plain = encode(folder, ["a hop"])
    configure(attn_implementation="flash_attention_2", return_dict=False)(folder)
    assert encode(folder, ["a hop"])["tokens"].equal(plain["tokens"])


def test_a_model_that_takes_more_than_text_is_refused(encode, tmp_path):
    folder = write_encoder(tmp_path / "encoder", "vit")
    configure(vocab_size=len(WORDS))(folder)
    with pytest.raises(JobError, match="text_encoder cannot be used"):
        encode(folder, ["a hop"])


def test_captions_are_encoded_once_for_all_steps_and_jobs(job, motions, tmp_path):
    config, seen = {"text_encoder": str(write_encoder(tmp_path / "encoder")), "steps": 4}, []

    def note(module, inputs):
        if isinstance(module, HuggingFace):
            seen.extend(inputs[0])

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        first = job(motions, config)
        by_the_first = list(seen)
        assert result_of(job(motions, config)) == result_of(first)
    assert seen == by_the_first
    assert seen.count("a person walks forward slowly.") == 1
    assert all(name.startswith("denoiser.") for name in weights_of(first).tensors)


def test_an_encoder_that_changed_under_its_name_is_noticed(job, motions, tmp_path):
    config = {"text_encoder": str(write_encoder(tmp_path / "encoder"))}
    trained = job(motions, config)
    weights = weights_file(trained)
    assert result_of(job(None, config, kind="predict", weights=weights)) == {"predictions": 1}
    write_encoder(tmp_path / "encoder", seed=1)
    for refused in (
        job(None, config, kind="predict", weights=weights),
        job(motions, config, kind="evaluate", weights=weights),
        job(motions, config | {"steps": 3}, resume=trained.checkpoint().folder),
    ):
        assert "no longer the encoder" in failure_of(refused)
    assert "another text encoder" in notices_of(job(motions, config, weights=weights))
