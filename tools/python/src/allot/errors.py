"""What the client raises."""


class AllotError(Exception):
    """A request was not carried out. The message names the cause and the remedy."""


class BadInput(AllotError, ValueError):
    """The input is malformed, past a limit, or asks for something impossible."""


class NotFound(AllotError):
    """The job, group, task or attempt does not exist."""


class Denied(AllotError):
    """The token is unknown or may not do this, or the master is not the access file's."""


class Unavailable(AllotError):
    """The master cannot be reached, or cannot do this now. The same request may succeed later."""


class ConnectionLost(Unavailable):
    """The request may or may not have been carried out."""


class CallFailed(AllotError):
    """A call has ended without returning or raising, as by a crash or its time limit."""


class RemoteTraceback(Exception):
    """The cause of an exception that a call raised: its traceback on the worker."""
