"""The length of an audio file, from its header."""

import struct
from pathlib import Path
from typing import BinaryIO

from recoeval.model.errors import InputError

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".webm")
_OTHER_MARKS = (b"OggS", b"ID3", b"\xff", b"\x1a\x45\xdf\xa3", b"RF64", b"RIFX", b"FORM")


def audio_seconds(path: Path) -> float | None:
    """Return the length, or None if the header lacks it. A file that is not audio is an error."""
    try:
        with path.open("rb") as stream:
            head = stream.read(26)
            if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
                return _wav_seconds(stream, path)
    except OSError as error:
        raise unreadable_audio(path, str(error.strerror)) from None
    if head[:4] == b"fLaC" and len(head) == 26:
        packed = int.from_bytes(head[18:])
        rate, samples = packed >> 44, packed & (1 << 36) - 1
        return samples / rate if rate and samples else None
    if head.startswith(_OTHER_MARKS) or head[4:8] == b"ftyp":
        return None
    if head.startswith(b"version https://git-lfs"):
        raise InputError("the audio is a Git LFS pointer", str(path), "run `git lfs pull`")
    raise unreadable_audio(path, "it is not an audio file" if head else "the file is empty")


def unreadable_audio(path: Path, cause: str) -> InputError:
    return InputError(
        f"cannot read the audio: {cause}",
        str(path),
        "export the clip again as WAV or FLAC, or take it out of the references",
    )


def _wav_seconds(stream: BinaryIO, path: Path) -> float:
    end, position, bytes_a_second = path.stat().st_size, 12, 0
    while position + 8 < end:
        stream.seek(position)
        head = stream.read(20)
        name, size = struct.unpack("<4sI", head[:8])
        position += 8
        if name == b"fmt ":
            bytes_a_second = int.from_bytes(head[16:], "little")
        elif name == b"data" and bytes_a_second:
            # A WAV that was written to a pipe leaves its size at zero or near the largest value.
            if not 0 < size < 0x7FFF0000:
                size = end - position
            if size > end - position + 1:
                raise unreadable_audio(path, "the file is cut off")
            return float(size / bytes_a_second)
        position += size + size % 2
    raise unreadable_audio(path, "the file holds no sound")
