from ._core import Server as Server, serve as serve
from ._options import Credentials as Credentials, ServeKeywords as ServeKeywords, ServerOptions as ServerOptions
