"""What streams and HTTP requests share in reaching a gateway."""

import os
import ssl

from tritone_common.protocol.errors import TritoneError

LOOPBACK = ("localhost", "127.0.0.1", "::1")  # a proxy would reach its own


def unreachable(server: str, error: Exception) -> TritoneError:
    if isinstance(error, ssl.SSLCertVerificationError):
        message = f"the certificate of {server} is not trusted: {error.verify_message}"
        return TritoneError("unavailable", message, retryable=False)
    reason = str(error) or type(error).__name__
    if isinstance(error, ConnectionError) and error.errno:
        reason = os.strerror(error.errno)
    return TritoneError("unavailable", f"cannot connect to {server}: {reason}")
