"""The chaos round: a real deployment under load and seeded faults. See docs/testing.md."""
