"""The central database: tables and every query."""
