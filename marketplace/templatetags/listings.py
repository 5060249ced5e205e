import nh3
from django import template
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from core import display
from marketplace.checks.findings import in_words

register = template.Library()
register.filter("findings_in_words", in_words)

# No images: their host could swap them after the approval, and would see every reader.
_parser = MarkdownIt("js-default").disable("image")
_cleaner = nh3.Cleaner(
    tags={
        "p",
        "br",
        "hr",
        "a",
        "em",
        "strong",
        "s",
        "code",
        "pre",
        "blockquote",
        "ul",
        "ol",
        "li",
        "h3",
        "h4",
    }
    | {"table", "thead", "tbody", "tr", "th", "td"},
    attributes={"*": set(), "a": {"href"}, "ol": {"start"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="nofollow noopener noreferrer ugc",
)


@register.filter
def markdown(text: str) -> SafeString:
    tokens = _parser.parse(text)
    for token in tokens:
        if token.type.startswith("heading_"):
            token.tag = "h3" if token.tag <= "h2" else "h4"  # Below the page's own.
    html = _cleaner.clean(_parser.renderer.render(tokens, _parser.options, {}))
    # Do this last, because rendering turns an entity such as &#x202e; into a character.
    return mark_safe(display.HIDDEN.sub(lambda match: f"[{display.code_point(match[0])}]", html))
