"""The colours of every picture. Hues are Okabe and Ito's, and none carries a meaning alone."""

# Name: (light, dark).
COLOURS = {
    "paper": ("#ffffff", "#111111"),
    "card": ("#f5f7fa", "#1d2127"),
    "ink": ("#15202b", "#eef2f6"),
    "muted": ("#59636f", "#a3adb8"),
    "line": ("#c3cad3", "#4a535e"),
    "sample": ("#56b4e9", "#2b86c5"),
    "output": ("#2fbf96", "#0f9672"),
    "divisor": ("#9aa5b4", "#6b7888"),
    "padding": ("#e69f00", "#e69f00"),
    "overhang": ("#cc79a7", "#d98ab6"),
    "differs": ("#c24f00", "#ff8f4d"),
    "changed": ("#6a35d0", "#c9b0ff"),
}

# The marks that tell kinds of cell apart without colour. view.css has the same ones.
MARKS = {"padding": "•", "overhang": "/", "differs": "≠", "shared": "◆", "dropped": "×"}


def hue_of(kind: str) -> str:
    """Name the colour of a kind of cell. Those that take part in nothing have none."""
    return {"shared": "sample", "differs": "output"}.get(kind, kind if kind in COLOURS else "")


def strength(kind: str, fill: float, is_lit: bool) -> float:
    """Padding and overhang are faint until the window covers them, as in view.css."""
    if kind in ("padding", "overhang"):
        return 0.3 if is_lit else 0.08
    return 0.52 + 0.4 * fill if is_lit else 0.1 + 0.46 * fill


def css_variables() -> str:
    light, dark = (
        "".join(f"--qv-{name}:{pair[theme]};" for name, pair in COLOURS.items()) for theme in (0, 1)
    )
    return (
        f".qv{{{light}}}\n"
        f'[data-jp-theme-light="false"] .qv,.vscode-dark .qv{{{dark}}}\n'
        f"@media (prefers-color-scheme:dark){{.qv-page .qv,.qv.qv-page{{{dark}}}}}\n"
    )
