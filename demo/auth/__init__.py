"""Authentication and authorization. Access is denied unless a role is declared."""
