"""The operator's API and dashboard, the controller and the balancer."""
