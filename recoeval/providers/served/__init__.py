"""What the live and replay providers share: requests, the cassette, the budget and the wire."""
