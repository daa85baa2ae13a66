"""Text from users and servers stays text: it can neither forge a line nor steer a terminal."""


def one_line(text: str) -> str:
    """`text` with line breaks and other control characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
