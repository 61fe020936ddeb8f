"""A palette from any one colour, with text that can be read on every part of it."""

DEFAULT_COLOUR = "#14507a"

Colour = tuple[int, ...]
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_DARKEST_SURFACE = (228, 228, 228)  # no tint or background that links stand on is darker
_READABLE = 4.6


def stylesheet(colour: str) -> str:
    brand = tuple(bytes.fromhex(colour.removeprefix("#")))
    shades = (_mix(brand, _BLACK, step / 50) for step in range(51))
    accent = next(shade for shade in shades if contrast(shade, _DARKEST_SURFACE) >= _READABLE)
    palette = {
        "brand": brand,
        "on-brand": max(_WHITE, _BLACK, key=lambda text: contrast(text, brand)),
        "accent": accent,
        "accent-strong": _mix(accent, _BLACK, 0.25),
        "tint": _mix(accent, _WHITE, 0.91),
    }
    return ":root{" + "".join(f"--{name}:#{bytes(c).hex()};" for name, c in palette.items()) + "}"


def contrast(one: Colour, other: Colour) -> float:
    """The ratio as WCAG 2 defines it."""
    darker, lighter = sorted(map(_luminance, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(colour: Colour) -> float:
    shares = (channel / 255 for channel in colour)
    red, green, blue = (s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares)
    return float(0.2126 * red + 0.7152 * green + 0.0722 * blue)


def _mix(colour: Colour, other: Colour, share: float) -> Colour:
    return tuple(round(a + (b - a) * share) for a, b in zip(colour, other, strict=True))
