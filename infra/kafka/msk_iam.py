"""Amazon MSK's IAM login, which librdkafka lacks: the OAuth token is a request signed for AWS."""

import os
import re
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ...errors import InputError, OutageError

MECHANISM = "AWS_MSK_IAM"
"""As Java's clients name it."""
INSTALL = "Install Dubio with its extra `aws`: pip install '.[aws]' in its folder."

_MECHANISM_KEYS = ("sasl.mechanism", "sasl.mechanisms")


def with_login(properties: Mapping[str, str], bootstrap: str) -> dict[str, Any]:
    """The settings as librdkafka needs them."""
    if MECHANISM not in map(properties.get, _MECHANISM_KEYS):
        return dict(properties)
    region = region_of(bootstrap)

    def token(_: object = None) -> tuple[str, float]:
        return _signed(region, minute=time.time() // 60)

    token()  # here, for in librdkafka's thread a failure would only show as a timeout
    others = {key: value for key, value in properties.items() if key not in _MECHANISM_KEYS}
    return {"security.protocol": "SASL_SSL"} | others | {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": token}


def region_of(bootstrap: str) -> str:
    """
    >>> region_of("b-1.pay.a1b2c3.c2.kafka.eu-west-1.amazonaws.com:9098")
    'eu-west-1'
    """
    if named := re.search(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com", bootstrap):
        return named[1]
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    raise InputError(
        f"{MECHANISM} needs the cluster's region, which {bootstrap} does not tell. Set AWS_REGION."
    )


@lru_cache(1)
def _signed(region: str, minute: float) -> tuple[str, float]:
    """A token and its end in Unix seconds. A minute's clients share it, and so ask for credentials once."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise InputError(f"{MECHANISM} needs Amazon's signer. {INSTALL}") from None
    try:
        token, expiry_ms = generate_auth_token(region)
    except (AttributeError, ValueError):  # how the signer meets credentials that are absent, or empty
        raise OutageError(
            f"{MECHANISM} finds no AWS credentials. Give this machine a role, or set AWS_PROFILE."
        ) from None
    except (BotoCoreError, ClientError) as error:
        raise OutageError(f"{MECHANISM} cannot get AWS credentials: {error}") from None
    return token, expiry_ms / 1000
