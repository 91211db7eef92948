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
}

# Kinds of cell that take their colour from another name.
HUES = {"shared": "sample", "differs": "output", "position": "divisor"}

# The corner marks that tell kinds of cell apart without colour.
MARKS = {"padding": "p", "overhang": "/", "differs": "≠", "shared": "◆", "dropped": "×"}


def css_variables() -> str:
    light, dark = (
        "".join(f"--qv-{name}:{pair[theme]};" for name, pair in COLOURS.items()) for theme in (0, 1)
    )
    return (
        f".qv{{{light}}}\n"
        f'[data-jp-theme-light="false"] .qv,.vscode-dark .qv{{{dark}}}\n'
        f"@media (prefers-color-scheme:dark){{.qv-page .qv,.qv.qv-page{{{dark}}}}}\n"
    )
