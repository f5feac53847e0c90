"""Process events: from the traces of runs to an SNS topic."""
