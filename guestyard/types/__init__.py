"""What clients see and send: requests, jobs, events, files and errors. It imports no other part."""
