"""Bundles, the CloudFormation stack, and the commands that deploy and operate it."""
