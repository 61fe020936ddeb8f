"""`marina up` and `marina node`: a supervisor, and the processes that it keeps running."""
