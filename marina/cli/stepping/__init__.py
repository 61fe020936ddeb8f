"""Steps through one case locally, on the kernel that engines use."""
