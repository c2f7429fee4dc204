"""Reading a report's HTML as a reader sees it."""

import json
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

_VOID = {"meta", "link"}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in _VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, text):
        self.tree.data(text)


def text_of(element):
    return " ".join("".join(element.itertext()).split())


class ReadReport:
    def __init__(self, source):
        parser = _Parser()
        parser.feed(source)
        self.source, self.root = source, parser.tree.close()
        self.text = text_of(self.root.find("body"))

    def texts(self, path):
        return list(map(text_of, self.root.findall(f".//{path}")))

    @property
    def verdicts(self):
        return self.texts("p[@class='verdict']")

    def table(self, caption):
        """The heading and the rows of the first table whose caption starts with this."""
        groups = self.root.findall(".//div[@role='group']")
        table = next(group for group in groups if group.get("aria-label").startswith(caption))
        return [list(map(text_of, row)) for row in table.iter("tr")]

    @property
    def facts(self):
        """Every name with its value. Of equal names, the last counts."""
        return {text_of(pair[0]): text_of(pair[1]) for pair in self.root.findall(".//dl/div")}

    @property
    def specs(self):
        specs = self.root.findall(".//details[@class='spec']")
        return {text_of(spec.find("summary")): json.loads(spec.find("pre").text) for spec in specs}
