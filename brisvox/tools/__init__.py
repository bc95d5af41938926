"""Tools: describing them to a model, checking its arguments, and running a side effect no more than once."""

from brisvox.tools.context import ToolContext
from brisvox.tools.function import FunctionTool, tool, tool_from_schema
from brisvox.tools.ready import end_call, transfer_tool

__all__ = ["FunctionTool", "ToolContext", "end_call", "tool", "tool_from_schema", "transfer_tool"]
