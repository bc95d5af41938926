from ._background_logs import log_in_background as log_in_background
from ._core import Server as Server, serve as serve
from ._options import Credentials as Credentials, ServeKeywords as ServeKeywords, ServerOptions as ServerOptions
