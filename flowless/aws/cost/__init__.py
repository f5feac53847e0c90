"""What a service costs on AWS."""
