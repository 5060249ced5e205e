"""Reading a page as a person does."""

import html
import re


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.text)).split())


def field_errors(page):
    return [html.unescape(each) for each in re.findall(r'class="sk-error" role="alert">([^<]*)', page.text)]


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in found}
