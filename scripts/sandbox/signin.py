"""Refreshes the session of `aws login`. Only the region in which it began can do that."""

import json

from .wire import Reply

HOST_SUFFIX = ".signin.aws.amazon.com"
JSON = {"content-type": "application/json"}


def serves(host: str) -> bool:
    return host.endswith(HOST_SUFFIX)


def refresh(host: str, body: bytes) -> Reply:
    """A refresh token is the session's region and an access key, with a space between them."""
    token = json.loads(body)["refreshToken"]
    region, access_key = token.split()
    if host != region + HOST_SUFFIX:
        error = {"error": "INVALID_REQUEST", "message": "The provided authorization grant is invalid"}
        return Reply(400, json.dumps(error).encode(), JSON | {"x-amzn-errortype": "ValidationException"})
    keys = {"accessKeyId": access_key, "secretAccessKey": "sandbox", "sessionToken": "sandbox"}
    session = {"accessToken": keys, "tokenType": "aws_sigv4", "expiresIn": 900, "refreshToken": token}
    return Reply(200, json.dumps(session).encode(), dict(JSON))
