"""A restaurant's phone line: bookings, billing behind a keypad PIN, and a way to reach a person.

Run it on a Twilio number with: brisvox serve examples/restaurant.py --provider openai
"""

import datetime
import hmac
from dataclasses import dataclass

from brisvox import Agent, Silence, ToolContext, ToolError, end_call, tool, transfer_tool

SEATS = 20
ACCOUNTS = {"+15550100": {"pin": "4321", "balance": "42 dollars"}}  # stands in for a database, as does the next


@dataclass
class Booking:
    name: str
    day: datetime.date
    guests: int


BOOKINGS: dict[str, Booking] = {}


@dataclass
class Visit:
    """What is remembered for the length of one call."""

    pin_attempts: int = 0


@tool(read_only=True)
async def free_seats(day: datetime.date) -> int:
    """How many seats are free on a day."""
    return SEATS - sum(booking.guests for booking in BOOKINGS.values() if booking.day == day)


@tool
async def book(ctx: ToolContext, name: str, day: datetime.date, guests: int) -> Booking:
    """Book a table, once the caller has confirmed the details."""
    if not 0 < guests <= await free_seats(day):
        raise ToolError("There is no table for that many guests on that day.")
    return BOOKINGS.setdefault(ctx.idempotency_key, Booking(name, day, guests))


@tool(read_only=True, timeout=45)
async def read_balance(ctx: ToolContext[Visit]) -> str:
    """Wait for the caller's four-digit PIN, then read their balance. First ask them to type it on the keypad."""
    if ctx.state.pin_attempts >= 3:
        raise ToolError("Too many wrong PINs. Offer a transfer to the front desk.")
    pin, account = await ctx.collect_digits(4), ACCOUNTS.get(ctx.caller.number)  # the model never sees the PIN
    ctx.state.pin_attempts += 1
    if account is None or not hmac.compare_digest(pin, account["pin"]):
        raise ToolError("That PIN is wrong, or none was typed.")
    return account["balance"]


@tool(read_only=True)
async def go_to_billing(ctx: ToolContext) -> str:
    """Hand the caller to the billing agent, for any question about their bill."""
    ctx.hand_off(billing)
    return "The billing agent has taken over."


transfer = transfer_tool({"front desk": "+15550123"})

billing = Agent(
    name="billing",
    instructions="You answer questions about the caller's account with the restaurant. Be brief.",
    tools=[read_balance, transfer, end_call],
    greeting="Say that this is billing, and ask for their PIN on the keypad.",
    silence=Silence(),
)

agent = Agent(
    name="host",
    instructions="You take a restaurant's table bookings by phone. Be warm and brief, and confirm before you book.",
    tools=[free_seats, book, go_to_billing, transfer, end_call],
    greeting="Welcome the caller and ask how you can help.",
    protect_greeting=True,
    silence=Silence(after=8, prompts=1),
    state=Visit,
)
