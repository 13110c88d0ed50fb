"""What only a live session needs. docs/concepts/architecture.md describes its parts."""
