from ._core import Server as Server, serve as serve
from ._options import Credentials as Credentials, ServerOptions as ServerOptions
