"""An agent with one tool. Try it with: brisvox serve examples/weather.py --provider openai"""

from brisvox import Agent, ToolError, tool

SAMPLE_WEATHER = {
    "london": "12 degrees with rain",
    "oslo": "minus 3 degrees with snow",
    "paris": "15 degrees and sunny",
}


@tool(read_only=True)
async def get_weather(city: str) -> str:
    """Today's weather in a city."""
    if city.lower() not in SAMPLE_WEATHER:
        raise ToolError("This sample knows only London, Oslo and Paris.")
    return SAMPLE_WEATHER[city.lower()]


agent = Agent(instructions="You answer the phone and tell callers the weather, in one sentence.", tools=[get_weather])
