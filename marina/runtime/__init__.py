"""What every process needs: logs, metrics, retries, background tasks and the sandbox."""
