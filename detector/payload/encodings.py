"""The alphabets in which names spell bytes."""

import binascii
import string
from collections.abc import Sequence

FITTING_SHARE = 0.9  # of a stream's characters that must be in names that the alphabet can spell
SURELY_HEX = 40  # characters; a larger alphabet would have shown another letter by then

_UPPER = string.ascii_uppercase.encode()
_LOWER = string.ascii_lowercase.encode()
_DIGITS = string.digits.encode()
_BASE64 = _UPPER + _LOWER + _DIGITS


class Encoding:
    """An alphabet of 16, 32, 64 or 128 characters. Up to 32, letter case is ignored."""

    def __init__(self, name: str, alphabet: bytes, padding: bytes = b"=", ignored: bytes = b"") -> None:
        self.name = name
        self.bits = len(alphabet).bit_length() - 1
        self.group = {4: 2, 5: 8, 6: 4, 7: 8}[self.bits]  # characters that make whole bytes
        self._padding = padding
        self._ignored = ignored
        values = bytes(range(len(alphabet)))
        digits = _BASE64 + b"+/" if self.bits == 6 else (_DIGITS + _LOWER)[: len(alphabet)]
        if self.bits <= 5:
            alphabet = alphabet.lower() + alphabet.upper()
            values *= 2
            digits *= 2
        self._allowed = alphabet + ignored
        self._values = bytes.maketrans(alphabet, values)
        self._digits = bytes.maketrans(alphabet[: len(digits)], digits)

    def bare(self, text: bytes) -> bytes:
        """Without padding and separators."""
        return text.rstrip(self._padding).translate(None, self._ignored)

    def fits(self, text: bytes) -> bool:
        return not text.rstrip(self._padding).translate(None, self._allowed)

    def misfit(self, texts: Sequence[bytes], most: float) -> int:
        """How many characters are in texts that don't fit. Counting stops once there are more than `most`."""
        if not b"".join(texts).translate(None, self._allowed):
            return 0
        size = 0
        for text in texts:
            if not self.fits(text):
                size += len(text)
                if size > most:
                    break
        return size

    def is_whole(self, text: bytes) -> bool:
        """Whether an encoder could have ended here: the bits left over are few, and all zero."""
        bare = self.bare(text)
        spare = len(bare) * self.bits % 8
        if not spare:
            return True
        return spare < self.bits and self._values[bare[-1]] % (1 << spare) == 0

    def decode(self, text: bytes) -> bytes:
        """The whole bytes of text that fits."""
        return self.decode_bare(self.bare(text))

    def decode_bare(self, bare: bytes) -> bytes:
        size, spare = divmod(len(bare) * self.bits, 8)
        if not size:
            return b""
        if self is HEX:
            return binascii.a2b_hex(bare[: 2 * size])
        if self.bits == 6:
            filled = bare.translate(self._digits) + b"A" * (-len(bare) % 4)
            return binascii.a2b_base64(filled)[:size]
        # `int` takes linear time for these bases, and is far quicker than `base64.b32decode`.
        if self.bits == 7:
            number = int("".join(f"{value:07b}" for value in bare.translate(self._values)), 2)
        else:
            number = int(bare.translate(self._digits), 1 << self.bits)
        return (number >> spare).to_bytes(size)


HEX = Encoding("hex", _DIGITS + b"abcdef", ignored=b"-_")
BASE64 = Encoding("Base64", _BASE64 + b"+/", padding=b"=-_~")
# Of two that read equally well, the first is taken.
_BASE32_FAMILY = (
    Encoding("Base32", _LOWER + b"234567", padding=b"=0189-_", ignored=b"-_"),
    Encoding("Base32hex", _DIGITS + _LOWER[:22], padding=b"=wxyzWXYZ-_", ignored=b"-_"),
    Encoding("Crockford's Base32", _DIGITS + b"abcdefghjkmnpqrstvwxyz", ignored=b"-_"),
    Encoding("z-base-32", b"ybndrfg8ejkmcpqxot1uwisza345h769"),
)
_BASE64_FAMILY = (
    Encoding("Base64", _BASE64 + b"+/"),
    Encoding("URL-safe Base64", _BASE64 + b"-_"),
    BASE64,
    Encoding("Base64 with _ and -", _BASE64 + b"_-"),
    Encoding("Base64 with - for +", _BASE64 + b"-/"),
    Encoding("Base64 with _ for /", _BASE64 + b"+_", padding=b"=-"),
    Encoding("Base64 with _ for +", _BASE64 + b"_/", padding=b"=-"),
    Encoding("Base64 with * for +", _BASE64 + b"*/", padding=b"=-"),
)


def _families(joined: bytes) -> list[Sequence[Encoding]]:
    """Those worth trying, the narrowest first."""
    if joined in (joined.lower(), joined.upper()):
        return [[HEX], _BASE32_FAMILY]
    if not joined.translate(None, _BASE64 + b"+/="):
        return [[HEX], _BASE32_FAMILY, _BASE64_FAMILY[:1]]
    return [[HEX], _BASE32_FAMILY, _BASE64_FAMILY]


def fitting(texts: Sequence[bytes]) -> list[Encoding]:
    """The encodings that can spell nearly all of the texts, less those that would only repeat another."""
    joined = b"".join(texts)
    if len(joined) >= SURELY_HEX and HEX.fits(joined):
        return [HEX]
    most = len(joined) - FITTING_SHARE * len(joined)
    found = []
    for family in _families(joined):
        misfits = [encoding.misfit(texts, most) for encoding in family]
        least = min(most, *misfits)
        found += [encoding for encoding, misfit in zip(family, misfits, strict=True) if misfit <= least]
    return found
