"""Sphinx's settings for the manual. CONTRIBUTING.md has the command that builds it."""

from importlib.metadata import version as version_of

from docutils.nodes import SkipNode
from latex2mathml.converter import convert

project, release = "smoothsim", version_of("smoothsim")
copyright = "The smoothsim contributors"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
highlight_language = "text"
default_role = "literal"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"smoothsim {release}"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_math_renderer = "mathml"


def setup(app):
    """Set mathematics as MathML, as the report does, so that the site needs no network."""

    def inline(writer, node):
        writer.body.append(convert(node.astext()))
        raise SkipNode

    def block(writer, node):
        writer.body.append(f'<div class="formula">{convert(node.astext(), display="block")}</div>')
        raise SkipNode

    app.add_html_math_renderer("mathml", (inline, None), (block, None))
