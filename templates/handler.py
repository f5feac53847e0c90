"""The Lambda entry point of every flowless function."""

import flowless_flow

from flowless.runtime.lambda_host import LambdaHost

handler = LambdaHost(flowless_flow).handle
