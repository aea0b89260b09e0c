"""Any text as LaTeX that pdflatex sets with no package."""

import re
import unicodedata

_SYMBOLS = r"""
    α \alpha  β \beta  γ \gamma  δ \delta  ε \epsilon  ϵ \epsilon  ζ \zeta  η \eta  θ \theta
    ϑ \vartheta  ι \iota  κ \kappa  λ \lambda  μ \mu  ν \nu  ξ \xi  ο o  π \pi  ρ \rho
    ς \varsigma  σ \sigma  τ \tau  υ \upsilon  φ \phi  χ \chi  ψ \psi  ω \omega
    Γ \Gamma  Δ \Delta  ∆ \Delta  Θ \Theta  Λ \Lambda  Ξ \Xi  Π \Pi  Σ \Sigma  Υ \Upsilon
    Φ \Phi  Ψ \Psi  Ω \Omega  ℓ \ell
    < <  > >  | |  − -  ≤ \leq  ≥ \geq  ≠ \neq  ≈ \approx  ∼ \sim  ≃ \simeq  ≡ \equiv  ∝ \propto
    ≪ \ll  ≫ \gg  ∈ \in  ∉ \notin  ⊂ \subset  ∪ \cup  ∩ \cap  ± \pm  ∓ \mp  × \times  ÷ \div
    · \cdot  ⋅ \cdot  ∗ \ast  √ \surd  ∞ \infty  ∑ \sum  ∏ \prod  ∫ \int  ∂ \partial  ∇ \nabla
    → \to  ← \gets  ↔ \leftrightarrow  ⇒ \Rightarrow  ↑ \uparrow  ↓ \downarrow  ′ '  ″ ''
    † ^\dagger  ‡ ^\ddagger  § ^\S  ¶ ^\P  ° ^\circ  ◊ ^\diamond  ‖ ^\|
"""
"""Each character, and then the mathematics that stands for it."""
_CHARACTERS = {
    **{character: f"${maths}$" for character, maths in re.findall(r"(\S) (\S+)", _SYMBOLS)},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX")),
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}", "–": "--", "\xa0": "~"},
    **{character: character for character in "ßæÆœŒøØłŁı—‘’“”…£"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc")
)


def latex(text: str) -> str:
    r"""Escape plain text for LaTeX.

    Examples
    --------
    >>> print(latex("Δ ≥ h₀ & é"))
    $\Delta$ $\geq$ h$_{\mbox{\scriptsize 0}}$ \& \'{e}
    """
    letters = re.findall("(?s).[\u0300-\u036f]*", unicodedata.normalize("NFC", text))
    joined = "".join(
        "-{}" if letter == following == "-" else _letter(letter)
        for letter, following in zip(letters, [*letters[1:], ""])
    )
    return re.sub(r"^-(?=\d)", "$-$", joined)


def _letter(letter: str) -> str:
    """Write one character with its accents."""
    if letter in _CHARACTERS:
        return _CHARACTERS[letter]
    if letter.isspace():
        return " "
    if letter.isascii() and letter.isprintable():
        return letter
    parts = unicodedata.normalize("NFD", letter)
    if len(parts) > 1 and parts[-1] in _ACCENTS:
        return f"\\{_ACCENTS[parts[-1]]}{{{_letter(parts[:-1])}}}"
    if (plain := unicodedata.normalize("NFKC", letter)) != letter:
        script = {"<sub>": "_", "<super>": "^"}.get(
            unicodedata.decomposition(letter[0]).split(" ")[0]
        )
        plain = latex(plain.replace("⁄", "/"))
        return rf"${script}{{\mbox{{\scriptsize {plain}}}}}$" if script else plain
    codes = "".join(f"{{[}}U+{ord(character):04X}{{]}}" for character in letter)
    # XeLaTeX and LuaLaTeX define \Umathcode, and can set any character that their font has.
    return rf"\ifdefined\Umathcode {letter}\else{codes}\fi{{}}" if letter.isprintable() else codes
