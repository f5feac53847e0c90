"""Plans, deploys, rolls back and destroys a service's stack."""
