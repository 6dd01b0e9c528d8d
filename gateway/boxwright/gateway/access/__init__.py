"""Who is calling, and what RBAC lets them do."""
