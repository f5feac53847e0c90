"""Markdown output."""

import os
import platform


def heading(title, method):
    machine = (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    )
    print(f"## {title}\n\n{method} Machine: {machine}.\n", flush=True)


def table(columns, rows):
    for row in [columns, ["---"] * len(columns), *rows]:
        print("| " + " | ".join(map(number, row)) + " |")
    print(flush=True)


def number(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def verdict(met):
    return "met" if met else "**missed**"
