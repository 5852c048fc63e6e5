"""No command: records, decisions and rules in words."""
