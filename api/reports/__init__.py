"""The periodic report: what it says, and how it looks on paper."""
