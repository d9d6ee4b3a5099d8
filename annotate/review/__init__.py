"""The review workflow: queue, leases, submissions, editing and statistics."""
