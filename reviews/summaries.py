from typing import Any

from core import display


def summarise(tool: str, arguments: Any) -> str:
    """One line for lists and mail, such as `refund: order_id A-17, amount 120`."""
    fields, _ = display.excerpt(arguments, rows=5, width=40)
    listed = ", ".join(f"{name} {value}".lstrip() for name, value in fields[:4]) + (
        ", …" if len(fields) > 4 else ""
    )
    return display.one_line(f"{tool}{'' if tool.endswith('?') else ':'} {listed}" if listed else tool, 200)
