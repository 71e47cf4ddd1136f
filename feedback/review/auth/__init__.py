"""Accounts, passwords, sessions and API tokens, and the audit trail."""
