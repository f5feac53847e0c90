"""What flows keep in the service's table and bucket."""
