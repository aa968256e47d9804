"""The websocket: requests, the live stream and replay."""
