"""A service as a CloudFormation template. Each module adds one kind of resource."""
