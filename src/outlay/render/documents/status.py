from outlay.render.document import Document, Span
from outlay.render.statusline import line
from outlay.spending.statusline import Status


def document(report: Status) -> Document:
    return [Span(line(report))]
