"""The clients for AWS, and their errors."""

from flowless.runtime.aws.clients import Aws, region_of
from flowless.runtime.aws.errors import flow_error
from flowless.runtime.aws.signing import signed_headers

__all__ = ["Aws", "flow_error", "region_of", "signed_headers"]
