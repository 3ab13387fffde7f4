import io
import json
import wave

import pytest

from recoeval.io.audio import audio_seconds
from recoeval.measures.families.speech import normalised
from recoeval.model.errors import InputError
from recoeval.providers.local.model_files import ModelFiles, ModelName
from tests.model_server import ModelServer, failure

REFERENCES = {"a": "The cat sat on the mat.", "b": 'Say "hello"'}
HEARD = {"a": "the bat sat on mat", "b": "Say hello there!"}
SAVED = ["strategy=file", "strategy.path=heard.json"]
CASE = ["case=speech", "case.path=references.json"]
WHISPER = "openai/whisper-tiny"


def wav(seconds):
    content = io.BytesIO()
    with wave.open(content, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000 * seconds))
    return content.getvalue()


@pytest.fixture(autouse=True)
def texts(cli):
    cli.write("references.json", json.dumps(REFERENCES))
    cli.write("heard.json", json.dumps(HEARD))


@pytest.fixture
def clips(cli):
    for seconds, name in enumerate(REFERENCES, 1):
        (cli.home / f"{name}.wav").write_bytes(wav(seconds))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    heard = {wav(1): HEARD["a"], wav(2): HEARD["b"]}
    with ModelServer(transcribe=lambda form: heard[form["file"]]) as running:
        yield running


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    pytest.importorskip("faster_whisper", reason="the speech extra is not installed")
    try:
        ModelFiles(ModelName(WHISPER, "provider.model")).need("model.safetensors")
    except InputError as error:
        pytest.skip(error.cause)
    return [f"provider.model={WHISPER}", f"provider.cache={tmp_path_factory.mktemp('cache')}"]


def test_rates_are_summed_over_the_corpus(cli):
    run = cli(*CASE, *SAVED)
    counts = run.json["system"]["counts"]
    # The mean of the clips' own word error rates would be 5/12.
    assert run.measures == pytest.approx({"wer": 3 / 8, "cer": 11 / 31})
    assert [counts[kind] for kind in ("substitutions", "deletions", "insertions")] == [1, 1, 1]
    assert "lower case" in run.json["system"]["normalisation"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We’re  “here”—forty-two\ttimes…", "we're here forty two times"),
        ("'Tis 3.5%, or 1,000.", "tis 3.5% or 1,000"),
        ("Ｃafe\u0301 नमस्ते। 你好。", "café नमस्ते 你好"),
    ],
)
def test_normalisation(text, expected):
    assert normalised(text) == expected


def test_a_missing_transcript_is_deleted_and_words_in_silence_are_inserted(cli):
    cli.write("references.json", json.dumps(REFERENCES | {"silence": ""}))
    cli.write("heard.json", json.dumps({"a": REFERENCES["a"], "silence": "thanks for watching"}))
    assert cli(*CASE, *SAVED).measures["wer"] == 5 / 8


def test_more_errors_fail_the_gate(cli):
    cli(*CASE, *SAVED)
    cli("accept")
    assert cli(*CASE, *SAVED, "drift=gate").verdict["status"] == "unchanged"
    cli.write("heard.json", json.dumps({"a": "no", "b": "no"}))
    assert cli(*CASE, *SAVED, "drift=gate", code=1).verdict["status"] == "regressed"
    cli.write("heard.json", json.dumps(REFERENCES))
    assert cli(*CASE, *SAVED, "drift=gate").verdict["status"] == "improved"


def test_with_no_audio_nothing_is_measured(cli):
    run = cli(*CASE)
    assert run.measures == {"wer": None, "cer": None}
    assert "No audio was found" in run.err
    cli(*CASE, "drift=gate", code=1)


@pytest.mark.parametrize(
    ("name", "content", "audio"),
    [
        ("metadata.csv", 'a|The cat 1|The cat sat on the mat.\r\nb|Say "hello"|\r\n', "wavs"),
        ("metadata.csv", 'sep=|\n"a"|The cat sat on the mat.||\n||\nb|Say "hello"||\n', "wavs"),
        ("metadata.csv", 'a\tx\tThe cat sat on the mat.\nb\tx\tSay "hello"\n', "wavs"),
        ("metadata.csv", 'id|text\na|The cat sat on the mat.\nb|"Say ""hello"""\n', "wavs"),
        ("1/2/1-2.trans.txt", 'a The cat sat on the mat.\nb Say "hello"', "1/2"),
        ("references.csv", 'id,text\nb,"Say ""hello"""\na,The cat sat on the mat.\n', "audio"),
        (
            "references.json",
            json.dumps([{"id": i, "reference": t} for i, t in REFERENCES.items()]),
            ".",
        ),
        (
            "metadata.jsonl",
            "\n".join(
                json.dumps({"file_name": f"x/{i}.wav", "text": t}) for i, t in REFERENCES.items()
            ),
            "x",
        ),
    ],
)
def test_every_layout_gives_the_same_case(cli, clips, name, content, audio):
    plain = cli(*CASE, *SAVED).json["fingerprints"]
    cli.write(f"set/{name}", content)
    (cli.home / "set" / audio).mkdir(exist_ok=True)
    for clip in REFERENCES:
        (cli.home / f"{clip}.wav").rename(cli.home / "set" / audio / f"{clip}.wav")
    assert cli("case=speech", "case.path=set", *SAVED).json["fingerprints"] == plain


def test_two_clips_with_one_id_are_refused(cli):
    cli.write("metadata.csv", "a|One\nb|Two\na|Three\n")
    error = cli("case=speech", "case.path=metadata.csv", code=2).err
    assert "line 1 and metadata.csv, line 3" in error


def test_a_server_transcribes_and_the_run_replays(cli, clips, server):
    live = cli(*CASE, *server.live(max_calls=2, language="en"), "provider.prices.audio_minute=6")
    assert live.measures["wer"] == 3 / 8
    assert server.requests[0].body["language"] == b"en"
    assert json.loads(live.read("provenance.json"))["cost_usd"] == pytest.approx(0.3)
    replay = cli(*CASE, "provider=replay", "provider.cassette=calls.jsonl")
    assert (replay.json["fingerprints"], server.calls) == (live.json["fingerprints"], 2)


def test_a_failed_transcription_makes_the_run_incomplete(cli, clips, server):
    server.transcribe = lambda form: failure(400)
    assert cli(*CASE, *server.live(max_calls=2), code=3).measures["wer"] is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "1 of 2 clips have no audio file, such as 'b'"),
        (b"", "the file is empty"),
        (b"<html>", "not an audio file"),
        (wav(1)[:900], "the file is cut off"),
        (wav(0), "holds no sound"),
    ],
    ids=["absent", "empty", "text", "cut", "soundless"],
)
def test_unreadable_audio_stops_the_run_before_any_call(cli, clips, server, content, message):
    (cli.home / "b.wav").unlink()
    if content is not None:
        (cli.home / "b.wav").write_bytes(content)
    assert message in cli(*CASE, *server.live(max_calls=2), code=2).err
    assert server.calls == 0


def test_the_length_of_flac_clips_is_read_from_their_headers(public_data):
    clips = public_data("librispeech").rglob("*.flac")
    assert sum(map(audio_seconds, clips)) == pytest.approx(21, abs=0.5)


@pytest.mark.slow
@pytest.mark.models
@pytest.mark.parametrize("name", ["ljspeech", "librispeech"])
def test_whisper_transcribes_real_speech(cli, public_data, whisper, name):
    run = cli("case=speech", f"case.path={public_data(name)}", "case.max_queries=1", *whisper)
    assert run.measures["wer"] < 0.25


@pytest.mark.models
def test_audio_that_does_not_decode_is_named(cli, clips, whisper):
    (cli.home / "a.wav").write_bytes(b"fLaC" + bytes(200))
    assert "a.wav" in cli(*CASE, *whisper, code=2).err
