"""From a request to a job: what every way of submitting or answering shares."""
