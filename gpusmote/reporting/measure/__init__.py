"""Works out a report's figures."""
