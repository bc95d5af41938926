"""An agent for ``brisvox serve`` that books, and writes a great deal while it does."""

import logging
import os

from brisvox import Agent, tool


@tool
async def book(name: str) -> str:
    """Book a table."""
    for _ in range(int(os.environ.get("LINES_PER_BOOKING", "0"))):
        logging.warning("x" * 1000)
        print("y" * 1000)
    return f"Booked by process {os.getpid()}"


agent = Agent("Take bookings.", tools=[book])
