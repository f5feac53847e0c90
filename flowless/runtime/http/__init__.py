"""HTTP in and out: what the http source and the blocks that call other services share."""
